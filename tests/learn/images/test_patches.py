import numpy as np
import pytest

from jaxopt_meta.learn.images.read import load_images

BOXES = {
    "14_001_1_0001": [(40, 50, 80, 70)],
    "14_001_2_0001": [(0, 0, 10, 12), (100, 60, 150, 110)],
    "14_002_1_0001": [(190, 140, 205, 150)],
}


def voc(stem, boxes, width=200):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(f"<object><name>Stenosis</name><bndbox>{corners.format(*b)}</bndbox></object>" for b in boxes)
    size = f"<size><width>{width}</width><height>150</height></size>"
    return f"<annotation><filename>{stem}.bmp</filename>{size}{objects}</annotation>"


@pytest.fixture
def frames(save, picture, tmp_path):
    lines = ["filename,width,height,class,xmin,ymin,xmax,ymax", "14_009_1_0001.bmp,200,150,Stenosis,1,1,9,9"]
    for seed, (stem, boxes) in enumerate(BOXES.items()):
        save(f"frames/{stem}.png", picture(seed, 200, 150)).with_suffix(".xml").write_text(voc(stem, boxes))
        lines += [f"{stem}.bmp,200,150,Stenosis,{','.join(map(str, box))}" for box in boxes]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    return tmp_path / "frames"


def test_whole_frames_are_refused_with_the_offer_of_patches(frames):
    for source in (frames, frames.parent, frames.parent / "labels.csv"):
        with pytest.raises(ValueError, match=r"only one class.*negative.*\n.*--patches"):
            load_images(source)


@pytest.mark.parametrize("seed", range(10))
def test_crops_are_on_the_boxes_or_clear_of_them(frames, seed):
    images = load_images(frames, patches=True, seed=seed)
    assert images.classes == ("elsewhere", "Stenosis") and images.y.tolist() == [1, 0] * 4
    assert images.groups.tolist() == [0] * 6 + [1] * 2 and "own definition" in images.notice
    on, off = images.items[::2], images.items[1::2]
    assert [item.box for item in on] == [(40, 40, 80, 80), (0, 0, 32, 32), (100, 60, 150, 110), (168, 118, 200, 150)]
    for positive, negative in zip(on, off, strict=True):
        taken = np.zeros((150, 200), bool)
        for left, top, right, bottom in (item.box for item in on if item.path == negative.path):
            taken[top:bottom, left:right] = True
        left, top, right, bottom = negative.box
        crop, side = taken[top:bottom, left:right], positive.box[2] - positive.box[0]
        assert positive.path == negative.path and crop.shape == (side, side) and not crop.any()


def test_the_csv_gives_the_same_task_and_the_seed_another(frames):
    def boxes(source, seed=0):
        return [(item.path, item.box) for item in load_images(source, patches=True, seed=seed).items]

    expected, table = boxes(frames), frames.parent / "labels.csv"
    assert boxes(table) == expected != boxes(frames, seed=1)
    assert "1 absent frame" in " ".join(load_images(table, patches=True).notes)
    for path in frames.glob("*.xml"):
        path.unlink()
    assert boxes(frames.parent) == expected


def test_a_table_names_patients_and_classes_of_boxes(frames):
    rows = [f"{stem}.png,{kind},{who},5,5,30,30" for stem, kind, who in zip(BOXES, "aab", "xyy", strict=True)]
    (table := frames / "boxes.csv").write_text("\n".join(["file,class,who,xmin,ymin,xmax,ymax", *rows]))
    images = load_images(table, patches=True, groups="who")
    assert images.classes == ("elsewhere", "a", "b") and not images.groups.any()
    assert load_images(table, patches=True, classes="b").classes == ("elsewhere", "b")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ("<annotation>", r"a\.xml cannot be read"),
        (voc("a", [(1, 1, "", 9)]), r"a\.xml cannot be read"),
        (voc("a", [(300, 1, 320, 9)]), "outside the frame"),
        (voc("a", [(1, 1, 9, 9)], width=400), "for 400 x 150 pixels"),
        (voc("a", [(0, 0, 200, 150)]), "no room"),
    ],
)
def test_bad_annotations_are_named(save, picture, tmp_path, document, words):
    save("a.png", picture(0, 200, 150)).with_suffix(".xml").write_text(document)
    with pytest.raises(ValueError, match=words):
        load_images(tmp_path, patches=True)


def test_the_real_frames_and_their_csv_agree(shared_images):
    first, second = (load_images(shared_images / "danilov" / name, patches=True) for name in ("dataset", "labels.csv"))
    assert [item[:2] for item in first.items] == [item[:2] for item in second.items]
    assert np.bincount(first.y).tolist() == [24, 24] and len(set(first.groups)) == 8
