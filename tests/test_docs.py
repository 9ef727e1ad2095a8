"""The README's and the tutorial's commands run, and every flag and link in the docs exists."""

import re
import subprocess
from pathlib import Path

import pytest
from support import PROGRAM, ROOT, USER_ENVIRONMENT, parse

from epiblock.cli.app import build

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_page(name, folder):
    """Run a page's `bash` blocks as one script. Blocks for `sh` are the ones that install."""
    (folder / "sample_data").symlink_to(ROOT / "sample_data")
    script = "".join(re.findall(r"```bash\n(.*?)```", (ROOT / name).read_text(), re.S))
    path = f"{Path(PROGRAM).parent}:{USER_ENVIRONMENT['PATH']}"
    result = subprocess.run(
        ["bash", "-eu", "-c", script],
        cwd=folder,
        env=USER_ENVIRONMENT | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "Error" not in result.stderr
    return result.stdout


def test_the_readme_runs(tmp_path):
    assert "rs4437575\t15\t51607069\trs2470151" in run_page("README.md", tmp_path)


def test_the_tutorial_reaches_its_conclusion(tmp_path):
    assert re.search(
        r"ABCB1\tCYP19A1\t98741\t.*\t9.999e-05\t", run_page("docs/tutorial.md", tmp_path)
    )
    effect = parse((tmp_path / "results/effect.tsv").read_text()).iloc[0]
    assert (effect.SNP1, effect.SNP2) == ("rs4437575", "rs2470151")
    assert abs(effect.BETA - 1.5) < 2 * effect.SE


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_flag_is_documented_and_every_help_has_an_example():
    for name, command in build().commands.items():
        pages = (ROOT / "docs" / page for page in (f"commands/{name}.md", "input.md"))
        text = "".join(page.read_text() for page in pages)
        for leaf in [command, *getattr(command, "commands", {}).values()]:
            assert f"epiblock {name}" in leaf.epilog
            for flag in (flag for option in leaf.params for flag in option.opts if flag[0] == "-"):
                assert re.search(rf"{flag}(?![\w-])", text), f"{name} {flag}"
