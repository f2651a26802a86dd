import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from jaxopt_meta.learn.images.pixels import pixels
from jaxopt_meta.learn.images.read import find_images, load_images


def labels(images):
    return {item.name: images.classes[y] for item, y in zip(images.items, images.y, strict=True)}


def together(images):
    """The stems in each group of several."""
    stems = np.array([item.path.stem for item in images.items])
    groups = (sorted(stems[images.groups == group]) for group in set(images.groups))
    return sorted(" ".join(group) for group in groups if len(group) > 1)


def said(images):
    return "\n".join(images.notes)


@pytest.fixture
def folders(save, tmp_path):
    for name in ("benign/p1_a.png", "benign/p2_b.JPG", "malignant/p1_c.bmp", "malignant/p3_d.tif", "normal/p4_e.png"):
        save(name)
    return tmp_path


def test_class_folders_with_stray_files(folders, save):
    for name in ("benign/p1_a_mask.png", "benign/p1_a_mask_1.png", "overview.png", ".checkpoints/a.png"):
        save(name)
    for name in ("benign/Thumbs.db", "benign/._p1_a.png"):
        (folders / name).write_text("no image")
    (folders / "benign" / "loop").symlink_to(folders)
    images = load_images(folders)
    assert images.classes == ("benign", "malignant", "normal") and images.y.tolist() == [0, 0, 1, 1, 2]
    assert "6 stray files" in said(images) and "No patients" in said(images)
    assert not together(images) and not images.notice


def test_classes_are_chosen_and_one_is_positive(folders):
    assert load_images(folders, classes="Malignant, normal").classes == ("normal", "malignant")
    images = load_images(folders, classes=["malignant", "normal"], positive="normal")
    assert images.classes == ("malignant", "normal") and images.y.tolist() == [0, 0, 1]


def test_given_splits_are_pooled(save, tmp_path):
    expected = {"set/train/yes/a.png": "yes", "set/Test/no/p1/a.png": "no", "set/val/no/a.png": "no"}
    for name in expected:
        save(name)
    images = load_images(tmp_path)
    assert labels(images) == expected and "Pooled the folders" in said(images) and "folders in 'set'" in said(images)


def test_patients_come_from_names(folders, save):
    assert together(load_images(folders, pattern=r"^p(\d+)_")) == ["p1_a p1_c"]
    assert together(load_images(folders, pattern=r"(\w+)/")) == ["p1_a p2_b", "p1_c p3_d"]
    for name in ("benign/14_002_5_0016.png", "normal/14_002_6_0001.png", "normal/14_003_5_0016.png"):
        save(name)
    images = load_images(folders)
    assert together(images) == ["14_002_5_0016 14_002_6_0001"] and "2 patients, but none for 5" in said(images)
    assert not together(load_images(folders, groups="none"))


@pytest.mark.parametrize(
    ("header", "row", "groups"),
    [
        ("path,label,patient", "{0},{1},{2}", None),
        ("\ufeffPatientID;Age;Diagnosis;File", "{2};51,5;{1};{0}", None),
        ("image\tfinding\twho", "{0}\t{1}\t{2}", "who"),
        ("", "{0},{2},{1}", None),
    ],
)
def test_a_table_of_paths_labels_and_patients(folders, header, row, groups):
    rows = [
        ("benign/p1_a.png", "no", "7"),
        ("benign\\p2_b.JPG", "Yes", "8"),
        ("malignant/p1_c.bmp", "yes", "8"),
        (folders / "malignant/p3_d.tif", "no", "9"),
        ("normal/p4_e.png", "", "9"),
    ]
    (folders / "list.csv").write_text("\n".join([header, *(row.format(*cells) for cells in rows)]), "utf-8")
    images = load_images(folders / "list.csv", groups=groups)
    assert images.classes == ("no", "Yes") and images.y.tolist() == [0, 1, 1, 0]
    assert together(images) == ["p1_c p2_b"] and "Dropped 1 row" in said(images)


def test_copies_and_patients_join_into_groups(save, picture, tmp_path):
    save("no/p1_a.png", picture(1))
    save("yes/p2_b.bmp", Image.fromarray(picture(1)).convert("RGB"))
    save("yes/p2_c.png", picture(2))
    save("yes/p3_d.jpg", picture(2, 100, 80) // 2 + 40, quality=60)
    save("no/p4_e.png", np.zeros((9, 9), np.uint8))
    save("no/p5_f.png", np.full((9, 9), 77, np.uint8))
    images = load_images(tmp_path)
    assert together(images) == ["p1_a p2_b", "p2_c p3_d"]
    assert "found 1 exact duplicate and 1 near duplicate." in said(images)
    assert "2 images have a copy with a conflicting label, and are kept: 'no/p1_a.png', 'yes/p2_b.bmp'" in said(images)
    assert together(load_images(tmp_path, pattern=r"p(\d)")) == ["p1_a p2_b p2_c p3_d"]


def test_copies_are_found_across_a_large_set(save, picture, tmp_path):
    for number in range(300):
        save(f"{number % 2}/{number}.bmp", picture(number))
    save("1/z.bmp", picture(0) // 2)
    assert together(load_images(tmp_path)) == ["0 z"]


@pytest.mark.parametrize("smooth", [True, False])
def test_images_that_share_shading_or_anatomy_are_not_one_group(save, picture, tmp_path, smooth):
    common = np.linspace(0, 255, 48) if smooth else picture(99)
    for number in range(30):
        save(f"{number % 2}/{number}.png", (0.85 * common + 0.15 * picture(number)).astype(np.uint8))
    save("1/z.png", (0.85 * common + 0.15 * picture(0)).astype(np.uint8) // 2)
    images = load_images(tmp_path)
    assert together(images) == ["0 z"] and ("look alike" in said(images)) != smooth


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("absent", {}, "does not exist"),
        ("empty", {}, "holds no images"),
        ("benign", {}, r"only one class, 'benign'.*\n.*--patches"),
        ("benign/p1_a.png", {}, "single image"),
        ("", {"classes": "benign,malign"}, "no class 'malign'"),
        ("", {"classes": "benign"}, "--classes leaves too few"),
        ("", {"positive": "benign"}, "--positive needs two"),
        ("", {"groups": "patient"}, "--pattern"),
        ("", {"pattern": "p("}, "not a regular expression"),
        ("", {"pattern": "p"}, "no group"),
        ("", {"pattern": "p([1-3])"}, r"no patient in 'normal/p4_e\.png'"),
        ("", {"patches": True}, "needs boxes"),
        ("list.csv", {}, "not certain"),
        ("list.csv", {"groups": "c"}, "no column 'c'"),
        ("list.csv", {"groups": "b"}, r"gone\.png cannot be opened"),
        ("other.csv", {}, "No column"),
    ],
)
def test_mistakes_are_explained(folders, source, options, words):
    (folders / "empty").mkdir()
    (folders / "list.csv").write_text("path,a,b\nbenign/p1_a.png,0,1\ngone.png,1,2")
    (folders / "other.csv").write_text("a,b\n1,2")
    with pytest.raises(ValueError, match=words) as error:
        load_images(folders / source, **options)
    assert str(error.value).count("\n") < 2


def test_images_without_labels_are_found(folders):
    assert [item.name for item in find_images(folders)][1:3] == ["benign/p2_b.JPG", "malignant/p1_c.bmp"]
    assert [item.name for item in find_images(folders / "normal/p4_e.png")] == ["p4_e.png"]


def test_the_real_sets_copies_stay_together(shared_images):
    for name, exact, count in [("busi", 1, 780), ("stenosis_patches", 14, 247)]:
        images = load_images(shared_images / name)
        first, second = np.nonzero(np.corrcoef(pixels(images.items, 32, 1).reshape(count, -1)) > 0.98)
        assert (images.groups[first] == images.groups[second]).all() and len(first) > count + 2 * exact
        assert f"found {exact} exact" in said(images) and np.bincount(images.groups).max() < 10


def assert_partition_equal(groups, expected):
    np.testing.assert_array_equal(groups, pd.factorize(np.array(expected))[0])


def test_directories_below_the_classes_are_the_groups(data):
    images = load_images(data / "faults" / "images" / "patient_directories")
    assert_partition_equal(images.groups, [item.path.parent.name for item in images.items])


def test_too_few_directories_are_refused(save, tmp_path):
    for label, side in itertools.product(("no", "yes"), ("left", "right")):
        save(f"{label}/{side}/a.png")
    with pytest.raises(ValueError, match=r"'left', 'right'.*--pattern.*--groups none"):
        load_images(tmp_path)
    assert not together(load_images(tmp_path, groups="none"))


@pytest.mark.parametrize("in_names", [True, False])
def test_patients_are_found_in_file_names_and_in_unknown_columns(data, tmp_path, in_names):
    rows = []
    for index, source in enumerate(sorted(data.glob("faults/images/patient_directories/*/*/*"))):
        label, patient = source.parts[-3:-1]
        name = f"{source.stem}-{patient[-2:]}.png" if in_names else f"{index}.png"
        shutil.copy(source, tmp_path / name)
        rows.append((name, label, patient))
    frame = pd.DataFrame(rows, columns=["path", "label", "Proband"])
    frame.iloc[:, : 2 if in_names else 3].to_csv(tmp_path / "list.csv", index=False)
    assert_partition_equal(load_images(tmp_path / "list.csv").groups, frame["Proband"])


def test_flipped_and_turned_copies_stay_together(save, picture, tmp_path):
    for name, image in {"a": picture(0), "b": picture(0)[::-1], "c": np.rot90(picture(0)), "d": picture(1)}.items():
        save(f"{name in 'ab'}/{name}.png", image)
    assert together(load_images(tmp_path)) == ["a b c"]


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("label,patient", ",P1", "column 'label' of list.csv, has no values"),
        ("label,site", ",north", "column 'label' of list.csv, has no values"),
        ("grade,patient", ",P1", "no column with labels"),
    ],
)
def test_empty_label_column_is_refused(folders, header, cells, message):
    (folders / "list.csv").write_text(f"path,{header}\nbenign/p1_a.png,{cells}\nnormal/p4_e.png,{cells}\n")
    with pytest.raises(ValueError, match=message):
        load_images(folders / "list.csv")
