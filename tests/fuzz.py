"""A mutation fuzzer: a corrupted table or rule file must load or raise `InducerError`.

For a long run: python fuzz.py SECONDS
"""

import logging
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

from support.table_files import FILE_VARIANTS, SAMPLE_ARFF, SAMPLE_FRAME

import inducer
from inducer.data.loading import open_table
from inducer.evaluation.predictions import append_prediction_columns

TABLE_CORPUS = [
    data if isinstance(data, bytes) else data.encode()
    for data in (*FILE_VARIANTS.values(), SAMPLE_ARFF, SAMPLE_ARFF)
]
RULE_CORPUS = [
    (Path(__file__).parent / "formats" / "version-1.rules").read_bytes(),
    """let z = Renta / (Tasa - 1)
    a: if Día > 2023-02-01 and z <= 4 or Código in {007, 1.0} then t = 1 [1: 2]
    if not Región = "São Paulo" and t = 1 then Clase = + because "x"
    otherwise Clase = -""".encode(),
]
MUTATION_TOKENS = [
    token.encode()
    for token in (
        *"\"'\\,;|\t\r\n\0 #%{}[]()<>=!?-+.:/*e019é−∧→\u00a0\ufeff²٣",
        *[
            " if ",
            " then ",
            " not ",
            " and ",
            " is ",
            " in ",
            " let ",
            " keep ",
            "otherwise ",
            "attribute ",
            "integer",
            "date",
            "cost ",
        ],
        *(
            "1e999",
            "9" * 30,
            "nan",
            "inf",
            "0000-00-00",
            "31/02/24",
            "\\ud800",
            "\\u0000",
            "Total",
            "sep=",
        ),
    )
] + [b"\xff", b"\x81"]


def mutate_bytes(data, rng):
    """Apply one or more random insertions, deletions or replacements to `data`."""
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        offset = rng.randrange(len(data) + 1)
        copy_offset = rng.randrange(len(data) + 1)
        replacement = rng.choice(
            [
                b"",
                rng.choice(MUTATION_TOKENS),
                rng.choice(MUTATION_TOKENS),
                data[copy_offset : copy_offset + 12],
            ]
        )
        deleted_length = rng.choice([0, 0, 1, len(replacement), 6, 40])
        data = data[:offset] + replacement + data[offset + deleted_length :]
    return data


def run_table_operations(path):
    str(inducer.describe(path))
    model = inducer.learn(path, learner="id3")
    assert str(inducer.parse(str(model))) == str(model)
    append_prediction_columns(model, open_table(path))
    str(inducer.evaluate(model, path))


def run_rule_operations(path):
    model = inducer.load(path)
    assert inducer.fmt(str(model)) == str(model)
    str(model.ask({}))
    model.ask(SAMPLE_FRAME.row(0, named=True))
    inducer.parse(
        str(inducer.prune(model.recount(SAMPLE_FRAME), SAMPLE_FRAME).model), for_=model.target
    )


def run_fuzz_case(seed, path):
    """Write the mutated input for `seed` to `path`, and return whether it was accepted."""
    rng = random.Random(seed)
    if seed % 2:
        corpus, run_operations = RULE_CORPUS, run_rule_operations
    else:
        corpus, run_operations = TABLE_CORPUS, run_table_operations
    path.write_bytes(mutate_bytes(rng.choice(corpus), rng))
    try:
        run_operations(path)
    except inducer.InducerError as error:
        return not str(error)
    return True


def find_crash_location(error):
    """Return 'file:line' of the innermost traceback frame of `error` outside site-packages."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "site-packages" not in frame.filename
    ]
    return f"{frames[-1].filename}:{frames[-1].lineno}"


def main():
    """Fuzz for `sys.argv[1]` seconds, and print the first seed that crashes at each location."""
    logging.disable(logging.WARNING)
    deadline = time.monotonic() + float(sys.argv[1])
    first_seed = int(time.time()) * 10**6
    crash_locations = set()
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(first_seed, first_seed + 10**6):
            try:
                run_fuzz_case(seed, Path(directory, "input"))
            except KeyboardInterrupt, SystemExit:
                raise
            except BaseException as error:  # a Rust panic does not derive from Exception
                location = find_crash_location(error)
                if location not in crash_locations:
                    crash_locations.add(location)
                    print(f"seed {seed}: {location}: {error!r:.200}", flush=True)
            if time.monotonic() > deadline:
                break
    print(f"{seed - first_seed + 1:,} inputs, {len(crash_locations)} faults")
    sys.exit(bool(crash_locations))


if __name__ == "__main__":
    main()
