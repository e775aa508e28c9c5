import pytest

from coins_env import CoinsError, Config
from coins_training.recipe import SHIPPED, DQNRecipe, read_recipe

CLEAN = 'algorithm = "dqn"\nvariant = "harsh"\nlearning_rate = 0.001\n[config]\ncoin_cap = 5\n'


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "mine.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_recipe(str(path))

    return read


def test_keys_left_out_take_the_algorithms_defaults(read):
    recipe = read(CLEAN)
    assert recipe.coins_config == Config("harsh", coin_cap=5)
    assert recipe.learning_rate == [0.001, 0.001]
    assert recipe.rollout == DQNRecipe().rollout != read("seed = 0").rollout


def test_a_file_as_windows_saves_it(read):
    messy = "\ufeff" + CLEAN.replace("\n", "  \r\n").replace("dqn", "DQN").replace("hars", " Hars")
    assert read(messy) == read(CLEAN)


def test_opponents_may_be_a_list_or_one_name(read):
    assert read('opponents = ["self", "grim", "grim"]').opponents == {"self": 1, "grim": 2}
    assert read('opponents = "self"').opponents == {"self": 1}


def test_an_opponents_file_is_found_beside_the_recipe(read, tmp_path):
    (tmp_path / "old.npz").touch()
    assert list(read('opponents = "learned:old.npz"').opponents) == [f"learned:{tmp_path}/old.npz"]


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_recipes_go_by_name(name):
    assert read_recipe(name.upper()) == read_recipe(SHIPPED[name])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("learning_rat = 0.1", "Unknown recipe key 'learning_rat'. Did you mean 'learning_rate'"),
        ("[config]\ncoin_cup = 3", "Did you mean 'coin_cap'"),
        ("[opponents]\ngreedy = 1\nseed = 3", "'seed' must stand above"),
        ('algorithm = "sac"', "Unknown algorithm"),
        ('algorithm = "dqn"\nentropy = 0.1', "'entropy' does not apply to dqn"),
        ('variant = "hash"', "Did you mean 'harsh'"),
        ('trainer = "jax"', "Unknown trainer"),
        ('trainer = "native"\nalgorithm = "dqn"', "has no dqn"),
        ("alignment = 0.1", "'alignment' needs trainer = .native."),
        ('trainer = "native"\nalignment = 0.1', "put self among the opponents"),
        ('trainer = "native"\ninputs = 214', "inputs"),
        ('algorithm = "dqn"\nsampled = true', "cannot be sampled"),
        ("", "It is empty"),
        ("steps = 0", "steps"),
        ("steps = true", "steps"),
        ("gamma = nan", "gamma"),
        ("entropy = [0.1, 0.1, 0.1]", "entropy"),
        ("version = 2", "version"),
        ("minibatch = 1000", "must divide"),
        ("rollout = 1_000_000", "at most"),
        ("steps = = 3", "line 1"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 70_000, "too large", id="large"),
        pytest.param("seed = 1".encode("utf-16"), "not UTF-8", id="utf-16"),
    ],
)
def test_bad_recipes(read, content, message):
    with pytest.raises(CoinsError, match=message):
        read(content)


def test_a_missing_recipe():
    with pytest.raises(CoinsError, match="Did you mean 'champion'"):
        read_recipe("champoin")
    with pytest.raises(CoinsError, match=r"Cannot read the recipe nowhere\.toml"):
        read_recipe("nowhere.toml")


def test_a_whole_number_may_be_written_with_an_exponent(read):
    assert read("steps = 2e6").steps == 2_000_000
