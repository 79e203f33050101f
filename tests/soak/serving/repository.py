"""The tiny models that the soak serves, the answers that they must give, and their new versions."""

import json
import random
import shutil
from pathlib import Path

import tiny
from harness import generations

# Successive versions of the chat model differ in this setting, and so in their answers.
NORM_EPSILONS = [0.001, 3, 100]


def prompts() -> list[str]:
    """Some share whole pages of the cache, and together they overflow it."""
    draw = random.Random(0)
    starts = [" ".join(draw.choices(tiny.WORDS[4:], k=count)) for count in range(0, 32, 2)]
    return [f"{draw.choice(starts)} {number}" for number in range(96)]


def language_model(folder: Path, version: int) -> Path:
    shutil.copytree(tiny.LANGUAGE_MODEL, folder)
    config = json.loads((folder / "config.json").read_text())
    config["rms_norm_eps"] = NORM_EPSILONS[version % len(NORM_EPSILONS)]
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def generated(model: Path, texts: list[str], *flags: str) -> dict[str, str]:
    """What `stagewise generate` makes of each text, with the settings of SAMPLING."""
    answers = [generation["text"] for generation in generations(model, *flags, *texts)]
    return dict(zip(texts, answers, strict=True))


class Repository:
    """Version N of "scale" and of "total" multiplies by N. The models named "steady_..." never
    change, since replacing a model would also free whatever it had leaked."""

    CHANGING = ("scale", "total", "chat", "embed")

    def __init__(self, folder: Path) -> None:
        self.models, self.staging = folder / "models", folder / "staging"
        self.prompts = prompts()
        self.answers: dict[tuple[int, bool], dict[str, str]] = {}
        for variant in range(len(NORM_EPSILONS)):
            model = language_model(folder / f"variant{variant}", variant)
            self.answers[variant, False] = generated(model, self.prompts)
            self.answers[variant, True] = generated(model, self.prompts, "--chat")
        distinct = {tuple(answers.values()) for answers in self.answers.values()}
        assert len(distinct) == len(self.answers), "the versions cannot be told apart"

        self.versions = dict.fromkeys(self.CHANGING, 0)
        for name in self.CHANGING:
            self.publish(name)
            shutil.copytree(self.models / name, self.models / f"steady_{name}")
        tiny.scale(self.models / "spare.onnx", 5)
        tiny.spin(self.models / "spin.onnx")
        tiny.encoder(self.models / "rerank", reranks=True)

    def answer(self, version: str, prompt: str, is_chat: bool) -> str:
        return self.answers[int(version) % len(NORM_EPSILONS), is_chat][prompt]

    def publish(self, name: str) -> int:
        """Adds the model's next version, and removes the one before the last."""
        version = self.versions[name] = self.versions[name] + 1
        staged, folder = self.staging / str(version), self.models / name
        folder.mkdir(parents=True, exist_ok=True)
        if name == "scale":
            tiny.scale(staged / "model.onnx", version)
            (folder / "config.pbtxt").write_text("max_batch_size: 8 dynamic_batching {}")
        elif name == "total":
            tiny.total(self.staging, version, factor=version)
            (self.staging / "config.pbtxt").rename(folder / "config.pbtxt")
        elif name == "chat":
            language_model(staged, version)
        else:
            tiny.encoder(staged)
        staged.rename(folder / str(version))
        shutil.rmtree(folder / str(version - 2), ignore_errors=True)
        return version
