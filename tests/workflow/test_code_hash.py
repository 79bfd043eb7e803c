import pytest

from omoptwin.jobs import code_hash

FILES = {
    "job.py": '"""A job."""\nfrom omoptwin import model\nPAGE = "page.html"\n',
    "model.py": "def fit():\n    from omoptwin.deep import RATE\n    return RATE\n",
    "deep.py": "RATE = 0.1\n",
    "page.html": "<p>",
    "other.py": "A = 1\n",
}


@pytest.mark.parametrize(
    ("name", "text", "reruns"),
    [
        ("deep.py", '"""Why."""\n\n# Because.\nRATE = (0.1)\n', False),
        ("other.py", "A = 2\n", False),
        ("deep.py", "RATE = 0.2\n", True),
        ("page.html", "<div>", True),
    ],
)
def test_only_code_that_a_job_reaches_counts(tmp_path, monkeypatch, name, text, reruns):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(code_hash, "ROOT", tmp_path)
    (tmp_path / "omoptwin").mkdir()
    hashes = []
    for files in (FILES, {name: text}):
        for file, content in files.items():
            (tmp_path / "omoptwin" / file).write_text(content)
        code_hash._module.cache_clear()
        hashes.append(code_hash.code_hash("omoptwin.job"))
    assert (hashes[0] != hashes[1]) == reruns
