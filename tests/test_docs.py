"""The examples in the README and the manual run, and give what they say."""

import doctest
import re
from pathlib import Path

import pytest

from tests.on_triton.helpers import require_triton

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    if re.search(r">>> .*\.compile\(", text):
        require_triton()
    unfenced = re.sub(r"^```.*$", "", text, flags=re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest(unfenced, {}, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(examples).failed == 0
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", text)
    links = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
