"""Trains a tiny Whisper on tones, and records what transformers makes of some clips.

Run it in this folder. With --keep, it reuses the model that is already there.

Random weights would only repeat one token, so the model learns a toy language. A clip is spelled
with one character for each 0.2 s: "a" to "d" are English, "A" to "D" are German, "." is a pause and
"~" is a hum. A run of letters is a segment. After "z" the model falls into a repetition loop, and
"e" and "f" are tones that it has never heard. tests/speech/whisper.c makes the same samples.
"""

import json
import random
import re
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

RATE, SLOTS, SLOT_SAMPLES, POSITIONS = 16000, 10, 3200, 48
TONES = "~abcdABCDzef"
HERTZ = [60, 300, 500, 700, 900, 1500, 2000, 2600, 3300, 5000, 600, 1150]
TEXT = list("abcdABCDzĠ")
SPECIAL = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "startoflm"]
SPECIAL += ["startofprev", "nospeech", "notimestamps"]
ID = {name: i for i, name in enumerate(TEXT + SPECIAL)}
END, FIRST_TIME = ID["endoftext"], len(ID)
EXTRACTOR = transformers.WhisperFeatureExtractor(chunk_length=2)


def samples(clip: str) -> np.ndarray:
    t = np.arange(SLOT_SAMPLES) / RATE
    fade = np.sin(np.pi * np.arange(SLOT_SAMPLES) / SLOT_SAMPLES)
    hertz = [0 if c == "." else HERTZ[TONES.index(c)] for c in clip]
    return np.concatenate([0.25 * fade * np.sin(2 * np.pi * f * t) for f in hertz]).astype("f4")


def features(clip: str) -> torch.Tensor:
    return EXTRACTOR(samples(clip), sampling_rate=RATE, return_tensors="pt").input_features


def random_clip() -> str:
    if random.random() < 0.06:
        return "".join(random.choices("~~.", k=SLOTS))
    letters = random.choice(["abcd" * 6 + "z", "ABCD"])
    clip, length = "." * random.choice([0, 1, 1, 2]), random.choice([3, 6, 10, 10])
    while len(clip) < length:
        clip += "".join(random.choices(letters, k=random.randint(1, 3)))
        clip += "." * random.randint(1, 2)
    return clip[:SLOTS]


def random_target(clip: str) -> list[int]:
    translate, timestamps = random.random() < 0.3, random.random() < 0.6
    words = list(re.finditer("[a-zA-Z]+", clip))
    language = "de" if clip.isupper() else "en" if words else "nospeech"
    tokens = [ID["startoftranscript"], ID[language], ID["translate" if translate else "transcribe"]]
    tokens += [] if timestamps else [ID["notimestamps"]]
    for word in words:
        tokens += [FIRST_TIME + 10 * word.start()] if timestamps else []
        if timestamps and word.end() == SLOTS:
            break
        for letter in "Ġ" + (word[0].lower() if translate else word[0]):
            if letter == "z" and random.random() < 0.8:
                return (tokens + [ID["z"]] * POSITIONS)[:POSITIONS]
            tokens.append(ID[letter])
        tokens += [FIRST_TIME + 10 * word.end()] if timestamps else []
    return [*tokens, END]


def train() -> None:
    config = transformers.WhisperConfig(
        vocab_size=FIRST_TIME + 10 * SLOTS + 1,
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=2,
        decoder_attention_heads=4,
        encoder_ffn_dim=48,
        decoder_ffn_dim=64,
        max_source_positions=10 * SLOTS,
        max_target_positions=POSITIONS,
        init_std=0.1,
        pad_token_id=END,
        bos_token_id=END,
        eos_token_id=END,
        decoder_start_token_id=ID["startoftranscript"],
        begin_suppress_tokens=None,
    )
    model = transformers.WhisperForConditionalGeneration(config)
    clips = [random_clip() for _ in range(4000)]
    inputs = torch.cat([features(clip) for clip in clips])
    steps, optimizer = 4000, torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps)
    for step in range(steps):
        batch = random.sample(range(len(clips)), 16)
        targets = [torch.tensor(random_target(clips[i])) for i in batch]
        tokens = torch.nn.utils.rnn.pad_sequence(targets, batch_first=True, padding_value=-100)
        loss = model(inputs[batch], labels=tokens[:, 1:].contiguous()).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        if step % 500 == 0:
            print(step, loss.item(), flush=True)
    model.half().save_pretrained(".")


def write_settings() -> None:
    generation = {
        "begin_suppress_tokens": [END],
        "decoder_start_token_id": ID["startoftranscript"],
        "eos_token_id": END,
        "pad_token_id": END,
        "is_multilingual": True,
        "lang_to_id": {f"<|{code}|>": ID[code] for code in ["en", "de"]},
        "task_to_id": {task: ID[task] for task in ["transcribe", "translate"]},
        "max_initial_timestamp_index": 50,
        "max_length": POSITIONS,
        "no_timestamps_token_id": ID["notimestamps"],
        "suppress_tokens": list(range(ID["startoftranscript"], ID["notimestamps"])),
    }
    for name, settings in [
        ("generation_config", generation),
        ("vocab", {token: ID[token] for token in TEXT} | {"<|endoftext|>": END}),
        ("added_tokens", {f"<|{token}|>": ID[token] for token in SPECIAL[1:]}),
    ]:
        Path(f"{name}.json").write_text(json.dumps(settings) + "\n")
    EXTRACTOR.save_pretrained(".")


def spell(tokens: torch.Tensor) -> str:
    return "".join(TEXT[t] for t in tokens if t < END).replace("Ġ", " ").strip()


def record() -> None:
    """Writes the logits for one clip, and a table of options and transcripts."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(".", dtype=torch.float32)
    tokens = [ID["startoftranscript"], ID["en"], ID["transcribe"], FIRST_TIME + 10, 9, 0, 1, 2]
    with torch.no_grad():
        logits = model(features(".abc.da."), decoder_input_ids=torch.tensor([tokens])).logits[0]
    rows = [" ".join(f"{x:.7g}" for x in row) for row in logits]
    Path("logits.txt").write_text("[\n" + "\n".join(rows) + " ]\n")

    def transcript(clip: str, language: str, task: str, beams: int, timestamps: bool) -> str:
        tokens = model.generate(
            features(clip),
            language=None if language == "-" else language,
            task=task,
            num_beams=beams,
            return_timestamps=timestamps,
            force_unique_generate_call=True,
        )[0]
        text = re.sub(" +", " ", spell(tokens))
        return f"{clip} {language} {task} {beams} {int(timestamps)} {text}"

    lines = [
        transcript(clip, language, task, beams, timestamps)
        for clip in [".abc.da.", "DB..CAD."]
        for language, task in [("-", "transcribe"), ("de", "transcribe"), ("-", "translate")]
        for beams, timestamps in [(1, False), (1, True), (3, True)]
    ]
    # Unknown tones leave the model in doubt, so that beam search and greedy search disagree.
    while len(lines) < 30:
        clip = "".join(random.choices("aBef.", k=7)) + "."
        found = [transcript(clip, "en", "transcribe", beams, False) for beams in (1, 2, 5)]
        if len({line.split(maxsplit=5)[-1] for line in found}) == 3 and "z" not in "".join(found):
            lines += found
    Path("transcripts.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    transformers.set_seed(0)
    if "--keep" not in sys.argv:
        train()
    write_settings()
    transformers.set_seed(0)
    record()
