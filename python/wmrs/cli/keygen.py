"""Make a key, or import another tool's settings.

examples:
  wmrs keygen --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct -o key.toml
  wmrs keygen --tokenizer FacebookAI/roberta-base --bands bands.safetensors -o key.toml
  wmrs keygen --scheme lexical -o key.toml
  wmrs keygen --from-config my-model/generation_config.json --gpu A100 -o key.toml
  wmrs keygen --from-config vllm-watermark.json --tokenizer my-model -o key.toml
  wmrs keygen --scheme kgw_extended --tokenizer openai-community/gpt2 --device cpu \\
      --secret-file secret.txt -o key.toml
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wmrs import Error, Key, _core, _model_files, lexical, peers
from wmrs._engine_configs import config_fields
from wmrs._key import COPIES
from wmrs._schemes import traits
from wmrs.cli._common import given, positive
from wmrs.cli._files import read_secret, refuse_old_key

_PLAIN_FIELDS = (
    "tokenizer",
    "gamma",
    "delta",
    "context_width",
    "normalizer",
    "bands",
    "band_count",
    "lexicon",
    "language",
    "mode",
    "spellings",
    "synonyms",
    "device",
    "gpu_threads",
    "torch_version",
    "vocab_size",
    "prf",
    "self_salt",
    "select_green_tokens",
    "f_scheme",
    "window_scheme",
    "alpha",
    "mixing",
    "layers",
    "ngram_len",
    "statistic",
    "table_size",
    "table_seed",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="KEY", help="the key file; never overwritten")
    add("--scheme", choices=[*_core.SCHEMES, "tgi"], help="default: greenlist")
    add("--tokenizer", help="a hub name, a model's folder or a tokenizer.json; needed for text")
    add("--gamma", type=float, help="the green share of the vocabulary")
    add("--delta", type=float, help="what marking adds to green logits")
    add("--context-width", type=positive, help="the tokens that select a green list")
    add("--normalizer", help="what is done to text before it is tokenized")

    add = parser.add_argument_group("for a diffusion model (--scheme bands)").add_argument
    add("--bands", metavar="FILE", help="a table from `wmrs train bands`, copied and pinned")
    add("--band-count", type=int, choices=[2, 4, 8], help="without a table; default: 4")

    add = parser.add_argument_group("for finished text (--scheme lexical)").add_argument
    add("--lexicon", metavar="FILE", help="one group of words a line; default: built-in English")
    add("--language", help="that file's, such as en or es")
    add("--mode", choices=["group", "context"], help="context keys each choice on the word before")
    add("--spellings", action="store_true", default=None, help="also mix US and UK spellings")
    add("--no-synonyms", action="store_false", default=None, dest="synonyms", help="only those")
    add("--corpus", metavar="INPUT", action="append", help="unmarked text to count the words in")
    add("--text-field", metavar="NAME", help="the corpus's; default: text")
    add("--wordnet", metavar="FOLDER", help="group the corpus's adjectives as He et al. do")
    add("--groups", type=positive, help="with --wordnet; default: 64")
    add("--group-size", type=positive, help="with --wordnet, the paper's M + 1; default: 3")

    add = parser.add_argument_group("another tool's watermark").add_argument
    configs = "import a generation_config.json, or the watermark JSON of vLLM, SGLang or MarkLLM"
    add("--from-config", metavar="FILE", help=configs)
    add("--secret-file", metavar="FILE", help="its secret; - is stdin; or set WMRS_SECRET")
    add("--device", choices=["cpu", "cuda"], help="where the model ran")
    add("--gpu", help="the GPU that it ran on: a model such as A100, or SMs x threads: 108x2048")
    add("--gpu-threads", type=positive, help="the same as one number")
    add("--torch-version", help="with a GPU, if before 2.7")
    add("--model", help="whose config.json gives the vocabulary size (default: the tokenizer's)")
    add("--vocab-size", type=positive, help="the vocabulary size that the tool used")
    add("--seeding-scheme", help="lm-watermarking's name, such as selfhash or minhash")
    add("--prf", help="kgw_extended's seed function")
    add("--self-salt", action=argparse.BooleanOptionalAction, help="a token helps seed its list")
    add("--select-green-tokens", action=argparse.BooleanOptionalAction, help="as kgw's option")
    add("--f-scheme", choices=["time", "additive", "skip", "min"], help="markllm_kgw's")
    add("--window-scheme", choices=["left", "self"], help="markllm_kgw's")
    add("--alpha", type=float, help="makes vllm_gumbel dual-key; the second key's share")
    add("--mixing", type=float, help="with two secrets, sglang_gumbel's share for the first")

    add = parser.add_argument_group("SynthID (--scheme synthid_hf, synthid_deepmind)").add_argument
    add("--layers", type=positive, help="of a new key; default: 30")
    add("--ngram-len", type=positive, help="default: 5")
    add("--statistic", choices=["mean", "weighted_mean"], help="what is tested; default: mean")
    add("--table-size", type=positive, help="synthid_hf's; default: 65536")
    add("--table-seed", type=int, help="synthid_hf's; default: 0")


def _refuse_conflicts(arguments: argparse.Namespace) -> None:
    is_tgi = arguments.scheme == "tgi"
    if sum(map(bool, (arguments.from_config, arguments.seeding_scheme, is_tgi))) > 1:
        raise Error("--from-config, --seeding-scheme and --scheme tgi exclude each other")
    if is_tgi and arguments.secret_file:
        raise Error("TGI's secret is fixed; for another one, use --scheme kgw_simple")
    if arguments.device == "cpu" and (arguments.gpu or arguments.gpu_threads):
        raise Error("--device cpu and a GPU exclude each other")


def _imported_fields(arguments: argparse.Namespace) -> dict[str, Any]:
    _refuse_conflicts(arguments)
    if arguments.from_config:
        return config_fields(arguments.from_config, arguments.scheme)
    if arguments.seeding_scheme:
        fields = peers.seeding_scheme_fields(arguments.seeding_scheme)
        if "secret" in fields:
            raise Error("other users can see a command line; give the secret with --secret-file")
        return fields
    if arguments.scheme == "tgi":
        fields = {"scheme": "kgw_simple", "secret": peers.PUBLIC_SECRET}
        model = arguments.model or arguments.tokenizer
        return fields | (peers.model_fields(model) if model and not arguments.vocab_size else {})
    if given(arguments, "lexicon", "wordnet", "spellings"):
        return {"scheme": arguments.scheme or "lexical"}
    return {"scheme": arguments.scheme or ("bands" if arguments.bands else "greenlist")}


def _has_secret(fields: dict[str, Any]) -> bool:
    return "secret" in fields or "secrets" in fields


def _fields(arguments: argparse.Namespace) -> dict[str, Any]:
    fields = _imported_fields(arguments) | given(arguments, *_PLAIN_FIELDS)
    if arguments.scheme not in (None, "tgi", fields["scheme"]):
        raise Error(f"the imported settings are {fields['scheme']}, not {arguments.scheme}")
    if arguments.gpu:
        fields["gpu_threads"] = peers.gpu_threads(arguments.gpu)
    if "gpu_threads" in fields:
        fields.setdefault("device", "cuda")
    if peers.uses_torch_generator(fields["scheme"]) and "device" not in fields:
        raise Error("say where the model runs, with --device cpu or --gpu MODEL: the marks differ")
    if "device" in fields and not peers.uses_torch_generator(fields["scheme"]):
        raise Error(f"{fields['scheme']} is the same on every device; leave out --device and --gpu")

    # A configuration that leaves the secret out gives the public one.
    is_open = not _has_secret(fields) or (arguments.from_config and peers.is_public(fields))
    if arguments.secret_file or is_open:
        if os.environ.get("WMRS_SECRET") and not arguments.secret_file:
            print("wmrs: the secret is taken from WMRS_SECRET", file=sys.stderr)
        fields |= peers.secret_fields(fields["scheme"], read_secret(arguments.secret_file))

    model = arguments.model or arguments.from_config
    if (
        "tokenizer" not in fields
        and model
        and (found := _model_files.find(model, "tokenizer.json"))
    ):
        fields["tokenizer"] = found
    if model and not _model_files.find(model, "config.json"):
        model = arguments.model
    return peers.complete(fields, model)


def _counted_key(arguments: argparse.Namespace, fields: dict[str, Any]) -> Key:
    """A lexical key that is made with a corpus."""
    if fields["scheme"] != "lexical" or not arguments.corpus:
        raise Error("--wordnet needs --corpus, and that needs --scheme lexical")
    if arguments.wordnet and arguments.lexicon:
        raise Error("--wordnet and --lexicon exclude each other")
    from wmrs.scan import read_texts

    def texts() -> Iterator[str]:
        return read_texts(arguments.corpus, **given(arguments, "text_field"))

    if arguments.wordnet:
        sizes = given(arguments, "groups") | {"synonyms": (arguments.group_size or 3) - 1}
        groups = lexical.wordnet_groups(texts(), arguments.wordnet, **sizes)
        fields = fields | {"lexicon": groups, "language": "en"}
    return lexical.generate_key(corpus=texts(), **fields)


def run(arguments: argparse.Namespace) -> None:
    refuse_old_key(arguments.output)
    fields = _fields(arguments)
    if given(arguments, "groups", "group_size") and not arguments.wordnet:
        raise Error("--groups and --group-size need --wordnet")
    if arguments.text_field and not arguments.corpus:
        raise Error("--text-field needs --corpus")
    if arguments.corpus or arguments.wordnet:
        key = _counted_key(arguments, fields)
    else:
        key = Key.from_dict(fields) if _has_secret(fields) else Key.generate(**fields)
    key.save(arguments.output)

    origin = "the given" if _has_secret(fields) else "a new"
    notes = [f"Wrote {arguments.output}: {key.scheme} key {key.id}, with {origin} secret."]
    stem, suffixes = Path(arguments.output).stem, COPIES.items()
    if copies := [f"{stem}.{suffix}" for field, suffix in suffixes if hasattr(key, field)]:
        notes.append(f"Keep {' and '.join(copies)} beside it, and back them all up.")
    if "tokenizer" not in fields and key.scheme != "lexical":
        notes.append('It reads only token ids. For text, add a line to it: tokenizer = "MODEL"')
    if peers.is_public(key.to_dict(secret=True)):
        notes.append("This secret is public: anyone can forge or remove its mark.")
    elif not _has_secret(fields) and not traits(key.scheme).is_own:
        notes.append(
            "Another tool's scheme is easier to forge than greenlist: see docs/security.md."
        )
    print(*notes, sep="\n", file=sys.stderr)
