"""`tune`, `select` and `predict`, as a user runs them."""

import io
import signal
import time

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from jaxopt_meta.cli import arguments
from jaxopt_meta.learn import load_assessment, load_model, read_table
from jaxopt_meta.learn.image_tuning import holds_images


def test_a_bilstm_on_a_european_csv_is_interrupted_resumed_and_predicts(tmp_path, start, call, run):
    X, y = read_table("wdbc")
    X = X.rename(columns={X.columns[7]: "<b>Größe</b> $x$"})
    X.assign(Patient_ID=range(1000, 1569), Diagnose=y).to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    line = "tune a.csv --units 8-32 --epochs 20-60 --evaluations 150 --optimizers peao:label=PEAO --out out"
    first = start(line)
    while first.poll() is None and not any(path.stat().st_size > 200 for path in tmp_path.glob("out/costs/*/*")):
        time.sleep(0.02)
    first.send_signal(signal.SIGINT)
    messages = first.communicate()[1]
    assert "Traceback" not in messages
    assert (first.returncode, messages.splitlines()[-1]) == (130, "Stopped. The same command resumes.")
    assert not (tmp_path / "out" / "metrics.csv").exists()

    resumed = call(line)
    out, messages = resumed.stdout, resumed.stderr
    assert resumed.exit_code == 0, messages
    assert all(part in messages for part in ("569 rows, 30 features", "Patient_ID", "positive class is malignant"))
    assert all(part in out for part in ("untuned", "logistic regression", "majority class"))
    assert "The final model is bilstm under PEAO, fitted on all samples: units " in out
    assert messages.endswith("jaxopt-meta predict out DATA\n")
    scores = pd.read_csv(tmp_path / "out" / "metrics.csv")
    assert [*scores][:9] == [
        "optimizer",
        "model",
        "split",
        "accuracy",
        "precision",
        "recall",
        "specificity",
        "f1",
        "auc",
    ]
    assert (scores["evaluations"][0], scores["accuracy"][0] > 0.93) == (150, True)
    assert {path.stem for path in tmp_path.glob("out/figures/*.pdf")} >= {
        "roc",
        "convergence",
        "confusions",
        "densities",
    }

    X.iloc[:20, ::-1].to_excel(tmp_path / "new.xlsx", index=False)
    predicted = pd.read_csv(io.StringIO(run("predict out new.xlsx")[0]))
    np.testing.assert_allclose(
        predicted["p(malignant)"], load_model(tmp_path / "out").probabilities(X)[:20, 1], atol=1e-6
    )
    assert (predicted["predicted"] == y[:20].to_numpy()).mean() >= 0.9


def test_genes_are_selected_from_a_spreadsheet_and_their_names_stay_text(tmp_path, call):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    frame = pd.DataFrame(rng.normal(size=(60, 80))).add_prefix("gene ").assign(status=np.array(["normal", "tumor"])[y])
    frame.insert(0, name := "<i>TP53</i> & 50%_$x", 4 * y + rng.normal(size=60))
    frame.to_excel(tmp_path / "genes.xlsx", index=False)
    line = "select genes.xlsx --max-features 3 --evaluations 100 --optimizers epo:label=EPO,random --folds 3"
    assert (result := call(line)).exit_code == 0
    (out,) = (tmp_path / "results").iterdir()
    chosen = pd.read_csv(out / "selected.csv")
    assert (len(chosen), *chosen.iloc[0]) == (3, name, 3, 1.0)
    assert f"It has 3 of the 81 features, listed in selected.csv: {', '.join(chosen['feature'])}." in result.stdout
    stability = pd.read_csv(out / "tables" / "stability.csv", index_col=0)["Stability"]
    assert f"a stability of {stability['EPO']:.2f}" in result.stdout
    page = (out / "report.html").read_text()
    assert "&lt;i&gt;TP53" in page
    assert all(part in page for part in ("Stability of the chosen", "Paired tests", "Mutual information", "Log loss"))
    assert name in [row[0].value for row in openpyxl.load_workbook(out / "tables.xlsx")["chosen"].rows]

    frame[chosen["feature"]].to_csv(tmp_path / "new.csv", index=False)
    assert call(f"predict {out} new.csv --out p.csv").exit_code == 0
    assert (pd.read_csv(tmp_path / "p.csv")["predicted"] == frame["status"]).mean() > 0.9
    frame.drop(columns=name).to_csv(tmp_path / "new.csv", index=False)
    assert "lacks 1 column" in call(f"predict {out} new.csv").stderr
    assert "would overwrite" in call(f"predict {out} new.csv --out new.csv").stderr


@pytest.mark.parametrize(
    "options",
    [
        "--model mobilenet_v2 --units 16-32 --epochs 100 --learning-rate 1e-3-1e-2",
        pytest.param("--model cnn --units 16 --filters 8 --epochs 30 --learning-rate 3e-3", marks=pytest.mark.slow),
        pytest.param("--fine-tune --units 32 --epochs 8 --learning-rate 3e-4", marks=pytest.mark.slow),
    ],
)
def test_images_are_tuned_explained_and_predicted(tmp_path, call, options):
    rng, corners = np.random.default_rng(0), {}
    for number in range(52):
        pixels, kind = rng.integers(60, 120, (64, 64), np.uint8), ("benign", "malignant")[number % 2]
        top, left = corners[f"{kind}/{number}.png"] = rng.integers(4, 40, 2)
        pixels[top : top + 20, left : left + 20] += np.uint8(130 * (number % 2))
        (folder := tmp_path / ("new" if number >= 44 else "set") / kind).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    result = call(f"tune set {options} --solver adam --optimizers random --evaluations 4 --out out")
    assert result.exit_code == 0, result.stderr
    assessment = load_assessment(tmp_path / "out")
    assert assessment.metrics["accuracy"][0] > 0.9
    predicted = pd.read_csv(io.StringIO(call("predict out new").stdout))
    assert (predicted["image"].str.partition("/")[0] == predicted["predicted"]).all()

    shown = assessment.exhibits["grad_cam"]
    heat = np.array([Image.fromarray(each).resize((112, 112)) for each in shown["heat"][shown["true"] == 1]])
    bright = shown["images"][shown["true"] == 1, ..., 0] > 160
    assert heat[bright].mean() > 1.5 * heat[~bright].mean()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tune nothing.csv", "There is no file"),
        ("tune wdbc --model lstn", "Did you mean 'lstm'"),
        ("tune wdbc --units many", "Cannot read 'many' in --units"),
        ("tune wdbc --units 64-32", "low above high"),
        ("tune wdbc --filters 8", "Unknown setting of bilstm"),
        ("tune wdbc --test-size 30", "between 0 and 1"),
        ("tune wdbc --optimizers peao,peao", "each optimizer once"),
        ("tune wdbc --class-weight yes", "Unknown class weight"),
        ("tune wdbc --fine-tune", "--fine-tune is for images"),
        ("tune srbct --layout sequence", "steps of a sequence"),
        ("select wdbc --folds 1", "at least 2"),
        ("select wdbc --transfer z", "Unknown transfer"),
        ("tune wdbc --folds 3 --test-size 0.2", "not both"),
        ("select wdbc --classifier knn --tune-first", "SVM"),
        ("predict nowhere wdbc", "holds no model"),
        ("predict nowhere wdbc --out p.xlsx", "Give --out p.csv"),
    ],
)
def test_mistakes_get_a_message(call, line, message):
    result = call(line)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_ranges_are_read():
    texts = "64", "32-256", "1e-4-1e-2", "0.1:0.5", "16, 32"
    assert [arguments.setting("units", text) for text in texts] == [[64], (32, 256), (1e-4, 1e-2), (0.1, 0.5), [16, 32]]


def test_a_list_of_images_is_told_from_a_table_that_names_some(tmp_path):
    rows = [f"scan{number}.png,{'ab'[number % 2]},{number // 4}" for number in range(12)]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,patient", *rows]))
    (tmp_path / "sizes.csv").write_text("\n".join(["file,label,patient,size", *(f"{row},1.5" for row in rows)]))
    assert [holds_images(tmp_path / name, []) for name in ("list.csv", "sizes.csv")] == [True, False]
    assert list(read_table(tmp_path / "sizes.csv")[0]) == ["size"]


def test_a_bug_of_ours_is_not_shown_as_the_users_mistake(call, monkeypatch):
    monkeypatch.setattr(arguments, "optimizers", None)
    with pytest.raises(TypeError, match="not callable"):
        call("tune wdbc")
