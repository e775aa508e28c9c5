import pytest

from coins_env import CoinsError
from coins_env.support.files import read_json, read_toml


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_toml, "a." * 30_000 + "a = 1", "more than 16 dotted parts"),
        (read_toml, "[" + '\'a\' . "b\\"" .' * 5000 + "a]", "more than 16 dotted parts"),
        (read_toml, "a = 0x" + "f" * 50_000, "more than 100 digits"),
        (read_toml, "a = " + "[" * 50_000, "nested too deeply"),
        (read_toml, "a = ", "not valid TOML"),
        (read_json, "[" * 50_000, "nested too deeply"),
        (read_json, "9" * 50_000, "bad JSON"),
        (read_json, "[" + "{}," * 2_000_001 + "0]", "far more values"),
    ],
    ids=range(8),
)
def test_an_absurd_file_is_refused(tmp_path, read, text, message):
    file = tmp_path / "file"
    file.write_text(text)
    with pytest.raises(CoinsError, match=message):
        read(file, "study", 2**23)


def test_toml_as_windows_saves_it_is_read(tmp_path):
    text = 'a.b.c = "1.2.3 and so on. More text... v1.0"\r\nrates = [0.1, 0.2]\r\n'
    file = tmp_path / "file"
    file.write_text(text, "utf-8-sig", newline="")
    assert read_toml(file, "study", 1000)["rates"] == [0.1, 0.2]
