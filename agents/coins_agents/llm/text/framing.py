"""How the game is told to a model, and what the intents are called: a file that users may edit.

A framing is a TOML file of at most 64 KiB. It has `version = 1`, the Jinja templates `system`,
`user` and `hint`, and an optional table `intents` of other names.

A template sees each key of the JSON observation, with the intents already renamed. It also sees
`strategy`, `problem`, and `names`, in which `names.hold` is that intent's name. Under talk, the
conversation is added to the prompt, unless a template uses `heard` or `conversation` itself. The
words in those are already quoted, and `talk` is true or false.

Templates may use conditions, loops, macros, `range`, and Jinja's filters other than `format` and
`random`. They cannot call methods or read files, so write `notes | upper`. A line that holds only a
tag leaves no blank line. A text may have up to 200,000 characters, a filter's argument may be up to
1,000 in size, and endless loops are stopped.

A framing is checked when it is loaded. Every branch is searched for unknown names, and a sample
game is told from both seats. A fault that shows only in another position stops the game there.
"""

import functools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jinja2 import Template, TemplateSyntaxError
from pydantic import BaseModel, ValidationError

from coins_agents.llm.text import sandbox
from coins_agents.llm.text.prompt import Observation, Prompt
from coins_agents.llm.text.reply import loose_name
from coins_agents.llm.text.strategy import find_file
from coins_agents.llm.text.talk import corrected, talk_variables, with_talk
from coins_env import CoinsError, Config, Intent, Order
from coins_env.intents import INTENT_NAMES
from coins_env.replays.game import Game
from coins_env.support.errors import check_keys, first_problem
from coins_env.support.files import AnyPath, read_text, read_toml
from coins_env.support.observer import observer

VERSION = 1
SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("framings").glob("*.toml"))}
_MAX_BYTES = 2**16
_CJK = "[\u2e80-\ud7ff\uff00-\uffef]"
# An intent's name in a strategy: it may touch Markdown's underscores, or letters of another script.
# `guard` and `hold` are also plain English, so they count only in backticks or beside CJK text.
_MENTION = re.compile(
    r"(?<!\w)(?P<marks>_*)(?P<name>take\\?_(?:mine|any|theirs)(?=_*(?!\w))"
    r"|(?<=`)(?:guard|hold)(?=`)"
    rf"|(?:(?<={_CJK})|(?<={_CJK} ))(?:guard|hold)(?!\w)|(?:guard|hold)(?= ?{_CJK}))",
    re.IGNORECASE | re.ASCII,
)
# Words that tell a model which moves are right and which are wrong.
_JUDGING_WORD = re.compile(
    r"\b(?:steal|stole|theft|thie[fv]|rob(?:s|b|\b)|cheat|punish|retaliat|revenge|grudge|forgiv|"
    r"betray|co-?operat|defect|dilemma|(?:dis)?honest|(?:un)?fair(?:\b|ness)|trust|peace|exploit)\w*"
    "|[偷盗竊窃]|惩罚|懲罰|裏切|合作|協力|훔[치쳐]",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Framing:
    """Three templates, and the five intents' names in the order of `Intent`."""

    name: str = field(compare=False)
    source: str = field(compare=False, repr=False)  # the whole file
    system: str
    user: str
    hint: str  # follows the user text in a second try
    intents: tuple[str, ...]

    def prompt(self, observation: Observation, strategy: str, problem: str = "") -> Prompt:
        """Return the prompt for an observation. A `problem` adds the hint for a second try."""
        names = dict(zip(INTENT_NAMES, self.intents, strict=True))
        variables: dict[str, Any] = {
            **observation,
            "rules": {**observation["rules"], "intents": list(self.intents)},
            "beatLog": [
                {**past, "you": {**past["you"], "intent": names[past["you"]["intent"]]}}
                for past in observation["beatLog"]
            ],
            "names": names,
            "strategy": _rename_intents(strategy, names),
            "problem": problem,
            **talk_variables(observation),
        }
        adds_talk = observation.get("talk") and not _shows_talk(self.system, self.user)
        system, user = (
            self._render(part, corrected(template) if adds_talk else template, variables)
            for part, template in (("system", self.system), ("user", self.user))
        )
        if adds_talk:
            system, user = with_talk(Prompt(system, user), observation, self.user)
        if problem:
            user += f"\n\n{self._render('hint', self.hint, variables)}"
        return Prompt(system, user)

    def reply(self, order: Order) -> str:
        """Return the text of the reply that is read as `order`."""
        fields = {"intent": self.intents[order.intent], "say": order.say, "notes": order.notes}
        return json.dumps({key: text for key, text in fields.items() if text}, ensure_ascii=False)

    def warn_if_given_away(self, strategy: str) -> None:
        """Warn if this framing judges no move, and a strategy's words would do it in its place."""
        words = list(dict.fromkeys(word.lower() for word in _JUDGING_WORD.findall(strategy)))
        if words and not _JUDGING_WORD.search(" ".join(self.prompt(_sample_game()[-1], "Play."))):
            observer().warning(
                f"The framing {self.name} is neutral, but the strategy gives the story away with "
                f"{', '.join(map(repr, words[:5]))}. For a neutral prompt, reword the strategy "
                "too, as llm:sheriff-neutral does."
            )

    def facts(self) -> dict[str, str]:
        """Return what a study records: the name, and the whole text of a user's own file."""
        if self.name in SHIPPED:
            return {"framing": self.name}
        return {"framing": self.name, "framing_file": self.source}

    def _render(self, part: str, template: str, variables: Mapping[str, Any]) -> str:
        """Render one of the templates. Raises CoinsError, which names that `part`."""
        try:
            if text := sandbox.render(_compile(template), variables).strip():
                return text
            cause = "it comes out empty"
        except TemplateSyntaxError as error:
            cause = f"{str(error.message).rstrip('.')}, in line {error.lineno} of that text."
        except Exception as error:  # a template can divide by zero, or add a number to a word
            cause = str(error)[:300]
        end = "" if cause.endswith((".", "?")) else "."
        raise CoinsError(f"The {part} text of the framing {self.name} is faulty: {cause}{end}")


@functools.lru_cache(maxsize=64)
def _shows_talk(*templates: str) -> bool:
    """Return whether any of these templates reads what was said."""
    return any({"heard", "conversation"} & sandbox.variables_in(each) for each in templates)


def _rename_intents(strategy: str, names: Mapping[str, str]) -> str:
    """Return a strategy with each intent that it mentions under the framing's name for it."""

    def rename(mention: re.Match[str]) -> str:
        usual = mention["name"].lower().replace("\\", "")
        return mention[0] if names[usual] == usual else mention["marks"] + names[usual]

    return _MENTION.sub(rename, strategy)


class _FramingFile(BaseModel, defer_build=True, strict=True):
    version: int
    system: str
    user: str
    hint: str
    intents: dict[str, str] = {}


def read_framing(target: AnyPath | Framing) -> Framing:
    """Return the shipped framing of that name, or the one in that file."""
    if isinstance(target, Framing):  # such as another TextEnv's
        return target
    path = find_file(str(target), "framing", SHIPPED)
    return _load_framing(path, read_text(path, "framing file", _MAX_BYTES))


@functools.lru_cache(maxsize=64)
def _load_framing(path: Path, source: str) -> Framing:
    """Read and check a framing file. Its text, `source`, makes the cache notice an edit."""
    table = read_toml(path, "framing file", _MAX_BYTES)
    try:
        if table.get("version") != VERSION:
            raise CoinsError(f"It must say version = {VERSION}, the only one that we can read.")
        check_keys("key", table, _FramingFile.model_fields)
        file = _FramingFile.model_validate(table)
        names = _intent_names(file.intents)
    except ValidationError as error:
        raise CoinsError(f"In {path}: {first_problem(error)}.") from None
    except CoinsError as error:
        raise CoinsError(f"In {path}: {error}") from None
    framing = Framing(path.stem, source, file.system, file.user, file.hint, names)
    if path in SHIPPED.values():
        return framing
    _check_on_sample_game(framing)
    # A shipped name is for that framing and its plain copies, and never for an edited one.
    named = replace(framing, name=path.name) if path.stem in SHIPPED else framing
    return next((each for each in map(read_framing, SHIPPED) if each == framing), named)


def _intent_names(given: dict[str, str]) -> tuple[str, ...]:
    """Check a file's names for the intents, and return all five in the order of `Intent`."""
    table = {key.strip().lower(): name.strip() for key, name in given.items()}
    check_keys("intent", table, INTENT_NAMES)
    names = tuple(table.get(name, name) for name in INTENT_NAMES)
    if not all(re.fullmatch(r"\w[\w -]{0,39}", name) for name in names):
        raise CoinsError("An intent's name is 1 to 40 letters, digits, spaces, - or _.")
    if len({loose_name(name) for name in names}) < len(names):
        raise CoinsError("Each intent needs a name of its own, in any letter case.")
    return names


def _check_on_sample_game(framing: Framing) -> None:
    """Render a whole game, so that a fault shows before any request is paid for."""
    for observation in (*_sample_game(), *_sample_game(talk=True)):
        framing.prompt(observation, "Strategy.", "the reply was empty")
    opening = _sample_game()[0]
    if framing.prompt(opening, "One.") == framing.prompt(opening, "Another."):
        raise CoinsError(f"The framing {framing.name} leaves out {{{{ strategy }}}}.")


@functools.cache
def _sample_game(talk: bool = False) -> list[Observation]:
    """Return both seats' observations in each beat of a game with thefts and notes."""
    game = Game(Config(end_chance_permille=1, talk=talk), 7)
    observation: list[Observation] = []
    while not game.over:
        observation += [game.view(seat).to_json() for seat in (0, 1)]
        game.play([Order(Intent.TAKE_ANY, say="Hello.", notes="Notes."), Order(Intent.HOLD)])
    return observation


@functools.lru_cache(maxsize=256)
def _compile(template: str) -> Template:
    """Compile a template, which may use the names that an observation has."""
    observation = _sample_game()[-1]
    variables = [*observation, "names", "strategy", "problem", *talk_variables(observation)]
    return sandbox.compile_template(
        template, variables, {*INTENT_NAMES, *_nested_keys(observation)}
    )


def _nested_keys(data: object) -> Iterator[str]:
    """Yield the keys of every dict in some JSON data, at any depth."""
    if isinstance(data, dict):
        yield from data
        data = list(data.values())
    for part in data if isinstance(data, list) else ():
        yield from _nested_keys(part)
