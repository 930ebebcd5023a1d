"""Extracts a record from each line of standard input, and prints it as JSON. The lines run as one batch.

    echo "Ann Lee, 31, teaches in Leeds." | python examples/extract.py nofloat -hf HuggingFaceTB/SmolLM2-360M-Instruct

The arguments are the program, and any flags of `nofloat run`.
"""

import json
import subprocess
import sys

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "city": {"type": "string", "maxLength": 40},
    },
    "required": ["name", "age", "city"],
    "additionalProperties": False,
}
# The schema decides what is valid, but the model never sees it: the prompt says what the fields mean. These messages
# are the same for every line, so they run only once.
OPENING = [
    {"role": "system", "content": "Give the person's name, age and city as JSON."},
    {"role": "user", "content": "Tom Ray moved to Oslo last year, when he turned 44."},
    {"role": "assistant", "content": '{"name": "Tom Ray", "age": 44, "city": "Oslo"}'},
]


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    texts = [line.strip() for line in sys.stdin.buffer.read().decode("utf-8-sig").splitlines() if line.strip()]
    jobs = "".join(json.dumps({"messages": [*OPENING, {"role": "user", "content": text}]}) + "\n" for text in texts)
    command = [sys.argv[1], "run", *sys.argv[2:], "--prompts", "-", "--json-schema", json.dumps(SCHEMA)]
    done = subprocess.run(command, input=jobs.encode(), stdout=subprocess.PIPE, check=False)
    records = []
    for line in done.stdout.splitlines():
        result = json.loads(line)
        # Only a reply that reached its end is sure to keep to the schema.
        records.append(json.loads(result["text"]) if result.get("stop_reason") == "eos" else None)
        print(json.dumps(records[-1]))
    return done.returncode or int(None in records)


if __name__ == "__main__":
    sys.exit(main())
