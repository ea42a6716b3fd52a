import pytest
from hypothesis import settings
from support import GPT2, native_key

settings.register_profile("wmrs", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("wmrs")


@pytest.fixture(scope="session")
def key():
    return native_key(tokenizer=GPT2)


@pytest.fixture(scope="session")
def key_file(key, tmp_path_factory):
    path = tmp_path_factory.mktemp("key") / "key.toml"
    key.save(path)
    return path


@pytest.fixture(scope="session")
def gpt2():
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(GPT2)


@pytest.fixture
def scan_rows(key, tmp_path):
    """Scans to a new JSON Lines file, and returns its rows."""
    from corpora import read
    from wmrs.scan import scan

    def scan_rows(inputs, keys=key, **options):
        output = tmp_path / ".rows" / "out.jsonl"
        scan_rows.summary = scan(keys, inputs, output, overwrite=True, **options)
        return read(output)

    return scan_rows
