import pytest
from tests.support.synthetic_hospital import generate_hospital_notes, write_hospital
from tests.support.synthetic_notes import write_lines
from typer.testing import CliRunner

from icdserve.errors import InputError
from icdserve_cli.main import app
from icdserve_training.baselines.compare import plan_tasks
from icdserve_training.corpora import load_corpus
from icdserve_training.recipe import load_recipe
from icdserve_training.run_directory import RunDirectory

QUICK = ["--set=network=false", "--set=ngrams={folds=2, trees=5}"]


@pytest.fixture
def notes(tmp_path):
    return write_hospital(tmp_path, notes=60, long_notes=False)


@pytest.fixture
def train(notes, tmp_path):
    def train(*flags):
        paths = ["--data", notes, "--codes", tmp_path / "codes.tsv", "--out", tmp_path / "run"]
        arguments = ["train", "notes", *map(str, paths), *(flags or QUICK)]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        return RunDirectory(tmp_path / "run")

    return train


@pytest.mark.parametrize("changed", ["notes.jsonl", "codes.tsv"])
def test_finished_run_rejects_changed_input_files(train, tmp_path, changed):
    train()
    assert train().result.exists()
    path = tmp_path / changed
    path.write_text(path.read_text().replace("Pneumonia", "Lung fever"))
    with pytest.raises(InputError, match="other notes or another code table"):
        train()


def test_run_directory_is_locked_during_training(train, tmp_path):
    with RunDirectory(tmp_path / "run").lock(), pytest.raises(InputError, match="Another training"):
        train()
    assert train().result.exists()


def test_directory_with_other_files_is_not_modified(train, tmp_path):
    (tmp_path / "run" / "work").mkdir(parents=True)
    with pytest.raises(InputError, match="other files"):
        train()
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["work"]


def test_task_key_depends_on_the_notes(notes, tmp_path):
    def keys():
        return {task.key for task in plan_tasks(load_recipe("notes").data, notes, notes, ["caml"])}

    before = keys()
    assert keys() == before
    write_hospital(tmp_path, notes=70)
    assert not keys() & before


@pytest.mark.parametrize(
    ("text", "expected_message"), [("患者因痛风入院。", "--language zh"), ("...", "hold no words")]
)
def test_notes_without_usable_text_are_rejected(train, notes, text, expected_message):
    write_lines(notes, (note | {"text": text} for note in generate_hospital_notes(60)))
    with pytest.raises(InputError, match=expected_message):
        train()


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ("data=5", "data: Input should be"),
        ("seed=-1", "seed: Input should be greater"),
        ("network.convolutions=[[3, 0]]", r"convolutions\.0\.1: Input should be greater"),
        ("ngrams.head=none", "text in quotes"),
    ],
)
def test_invalid_override_is_named_in_the_error(train, change, expected_message):
    with pytest.raises(InputError, match=expected_message):
        train("--set", change)


def test_language_tag_is_normalized():
    assert load_recipe("notes", {"data": {"language": "ZH-cn"}}).data.language == "zh"


def test_a_recipe_extends_the_file_beside_it(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "notes"\nseed = 7\n')
    (tmp_path / "ours.toml").write_text('extends = "base.toml"\n')
    assert load_recipe(str(tmp_path / "ours.toml")).seed == 7
    (tmp_path / "base.toml").write_text(f'extends = "../{tmp_path.name}/ours.toml"\n')
    with pytest.raises(InputError, match="extends itself"):
        load_recipe(str(tmp_path / "ours.toml"))


def test_benchmark_recipe_error_explains_how_to_use_own_notes(notes, tmp_path):
    with pytest.raises(InputError, match=r'data\.corpus="notes"'):
        load_corpus(load_recipe("caml").data, notes, tmp_path)
