import pytest
from typer.testing import CliRunner

from jaxopt_meta.cli import process
from jaxopt_meta.cli.main import app


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Run the command in this process, which has its imports and programs already."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for setting in ("configure", "spare_the_collector"):
        monkeypatch.setattr(process, setting, lambda: None)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)
