import tomllib

from tests.conftest import ROOT


def test_the_rule_against_django_covers_every_layer_below_the_store():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layering, no_django = settings["tool"]["importlinter"]["contracts"]
    below_the_store = layering["layers"][layering["layers"].index("store") + 1 :]
    core = {f"ctxdash.{name.strip()}" for layer in below_the_store for name in layer.split("|")}
    assert set(no_django["source_modules"]) == core
