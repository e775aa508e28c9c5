"""Reviews as users ask for them: of a replay and its opponent, or of a folder's game."""

from coins_agents.loading import load_policy
from coins_agents.specs import NAMES, PolicyLike, parse_spec
from coins_benchmarks.forks.evaluator import RolloutEvaluator, UnforkableError
from coins_benchmarks.forks.review import Review, review_game
from coins_benchmarks.storage.folder import StudyFolder
from coins_benchmarks.study.entrants import Entrant
from coins_env import CoinsError, Config, Order, Policy, verify_replay
from coins_env.intents import intent_named
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay
from coins_env.support.errors import check_int
from coins_env.support.observer import observer
from coins_env.support.text import printable

_NOTHING_FREE = "and a review would ask it thousands of times. There is nothing free to fork."


def review_replay(
    replay: Replay,
    opponent: PolicyLike,
    *,
    seat: int | None = None,
    reference: PolicyLike | None = None,
) -> Review:
    """Return what each intent was worth in each beat, to the seat that faced `opponent`.

    The opponent must make the very moves that the replay has. That also tells which `seat` faced
    it, unless both fit. `reference` plays on from each move; by default it is the built-in script
    that does best against this opponent. `replay | {"review": [review]}` shows it in the viewer.

    An opponent that draws on luck cannot be reviewed if it joined a hosted game with a seed of its
    own. In a very long game the forks stop after 24 beats, and luck is not given.
    """
    verify_replay(replay)
    config = Config.from_json(replay["config"])
    names = replay["policyNames"]
    events = [event for event in replay["events"] if event["k"] == "order"]
    orders = [Order(intent_named(event["intent"])) for event in events]
    if not orders:
        raise CoinsError("Nobody moved in this game, so there is nothing to review.")
    pairs = list(zip(orders[::2], orders[1::2], strict=False))
    game = Game.of_orders(config, replay["seed"], pairs).outcomes()
    other = _load_for_forks(opponent)
    facing = [each for each in (0, 1) if names[1 - each] == other.name] or [0, 1]
    problems = []
    for each in facing if seat is None else [check_int("seat", seat, 0, 1)]:
        try:
            RolloutEvaluator(config, each, load_policy("honest"), other).positions(game)
        except UnforkableError as problem:
            problems.append(str(problem))
        else:
            fallbacks = [e["beat"] for e in events[each::2] if e.get("source") == "fallback"]
            playing_on = _load_for_forks(reference) if reference else None
            return review_game(game, each, other, config, playing_on, fallback_beats=fallbacks)
    raise CoinsError(" ".join(problems))


def reviewed_seats(
    folder: StudyFolder, names: tuple[str, str], seat: int | None, opponent: str | None
) -> list[tuple[int | None, PolicyLike]]:
    """Return the seats of a folder's game to review, each with its opponent.

    By default these are a model's, or else any whose opponent can be loaded.
    """
    models = [each for each in (0, 1) if folder.manifest.players[names[each]].asks_model]
    seats = (models or [0, 1]) if seat is None else [check_int("seat", seat, 0, 1)]
    if opponent is not None:
        return [(seats[0] if len(seats) == 1 else None, opponent)]
    found: list[tuple[int | None, PolicyLike]] = []
    for each in seats:
        try:
            found.append((each, _stored_policy(folder, names[1 - each])))
        except CoinsError as problem:
            if not found and each == seats[-1]:
                raise
            if not models:
                observer().message(printable(f"Seat {each} is left out. {problem}"))
    return found


def _stored_policy(folder: StudyFolder, name: str) -> Policy:
    """Load the policy that played under this name. Raises CoinsError if that needs user code."""
    player = folder.manifest.players[name]
    if player.asks_model:
        raise CoinsError(f"{name!r} is a model, {_NOTHING_FREE}")
    spec = player.spec or (name if name in NAMES else None)
    if spec is None or parse_spec(spec).kind in ("py", "talker"):
        hint = f"--opponent {spec or 'py:module:function'}"
        raise CoinsError(f"{name!r} is not built in, and a folder runs no code: add {hint}.")
    policy = load_policy(spec)
    if player.identity not in (None, policy.identity):
        raise CoinsError(f"{spec} has changed since it played. Give the old one as --opponent.")
    return policy


def _load_for_forks(given: PolicyLike) -> Policy:
    """Load a policy that cannot spend anything, even if it turns out to wrap a model."""
    if isinstance(given, str) and parse_spec(given).kind == "llm":
        raise CoinsError(f"{given} is a model, {_NOTHING_FREE}")
    policy = load_policy(given)
    if policy.costs_money:
        raise CoinsError(f"{policy.name!r} waits for its moves, {_NOTHING_FREE}")
    return Entrant.of(policy).without_requests()
