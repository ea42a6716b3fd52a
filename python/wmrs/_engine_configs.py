"""Reads the watermark settings of transformers, vLLM, SGLang and MarkLLM as the fields of a key."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wmrs import _core, _model_files
from wmrs._core import Error
from wmrs._files import PathLike
from wmrs._schemes import traits
from wmrs.peers import PUBLIC_SECRET

Config = Mapping[str, Any]
_NESTED = ("watermarking_config", "watermark_config", "watermark-config")
_SYNTHID = {"keys": "secrets", "ngram_len": "ngram_len", "context_history_size": "history"}
_TABLE = {"sampling_table_size": "table_size", "sampling_table_seed": "table_seed"}
_SGLANG_SWITCHES = ("default_enabled", "enforce_all")
_VLLM_SAMPLING = (
    "deduplicate_contexts",
    "deduplicate_contexts_max_history",
    "allow_target_only_watermarking",
    "enforce",
)


def _renamed(config: Config, names: Mapping[str, str], *unneeded: str) -> dict[str, Any]:
    """A setting that wmrs does not know might change the mark, so it is not passed over."""
    if unknown := sorted(set(config) - {*names, *unneeded}):
        shown = [name if name.isidentifier() else "?" for name in unknown]
        raise Error(f"wmrs does not know its settings {', '.join(shown)}")
    return {names[name]: value for name, value in config.items() if name in names}


def _transformers_green_list(config: Config) -> dict[str, Any]:
    names = {"hashing_key": "secret", "greenlist_ratio": "gamma", "bias": "delta"}
    fields = _renamed(config, names | {"context_width": "context_width"}, "seeding_scheme")
    if (seeding := config.get("seeding_scheme", "lefthash")) not in ("lefthash", "selfhash"):
        raise Error("its `seeding_scheme` is not lefthash or selfhash")
    return {"scheme": f"hf_{seeding}", "secret": PUBLIC_SECRET} | fields


def _synthid(config: Config, is_transformers: bool, scheme: str | None) -> dict[str, Any]:
    has_table = is_transformers or not _TABLE.keys().isdisjoint(config)
    is_sglang = not {"num_candidates", *_SGLANG_SWITCHES}.isdisjoint(config)
    if not (has_table or is_sglang or traits(scheme).has_layers):
        raise Error(
            "these settings fit both kinds of SynthID; say --scheme synthid_hf for transformers, "
            "or --scheme synthid_deepmind for SGLang and DeepMind's code"
        )
    if config.get("watermark_mode", "non-distortionary") != "non-distortionary":
        raise Error("only SynthID's non-distortionary mode can be imported")
    unneeded = ["skip_first_ngram_calls", "debug_mode", "num_candidates", *_SGLANG_SWITCHES]
    unneeded += ["algorithm_name", "detector_type", "threshold", "watermark_mode", "num_leaves"]
    scheme = "synthid_hf" if has_table else "synthid_deepmind" if is_sglang else scheme
    return {"scheme": scheme} | _renamed(config, _SYNTHID | _TABLE, *unneeded)


def _markllm(config: Config) -> dict[str, Any]:
    if config["algorithm_name"] not in ("KGW", "Unigram"):
        raise Error("of MarkLLM's algorithms, wmrs reads KGW, Unigram and SynthID")
    names = {name: name for name in ("gamma", "delta", "f_scheme", "window_scheme")}
    names |= {"hash_key": "secret", "prefix_length": "context_width"}
    fields = _renamed(config, names, "algorithm_name", "z_threshold")
    return {"scheme": f"markllm_{config['algorithm_name'].lower()}"} | fields


def _vllm(config: Config, folder: Path) -> dict[str, Any]:
    names = {"key": "secret", "context_width": "context_width"}
    fields = _renamed(config, names, "key_file", "algorithm", "alpha", "prf", *_VLLM_SAMPLING)
    algorithm = config.get("algorithm", "gumbel")
    if algorithm not in ("gumbel", "dual_key_gumbel") or config.get("prf", "philox") != "philox":
        raise Error("of vLLM's watermarks, wmrs reads gumbel and dual_key_gumbel on philox")
    if "key_file" in config:
        fields["secret"] = _core.decode((folder / config["key_file"]).read_bytes()).strip()
    dual = {"alpha": config.get("alpha", 0.1)} if algorithm == "dual_key_gumbel" else {}
    return {"scheme": "vllm_gumbel"} | fields | dual


def _sglang(config: Config) -> dict[str, Any]:
    names = {"key": "secret", "key_b": "secret_b", "context_window": "context_width"}
    names["mixing_probability"] = "mixing"
    fields = _renamed(config, names, "max_probability", *_SGLANG_SWITCHES)
    try:
        secrets = {it: int(fields[it], 16) for it in ("secret", "secret_b") if it in fields}
    except (ValueError, TypeError):
        raise Error("SGLang's keys are hexadecimal digits in quotes") from None
    return {"scheme": "sglang_gumbel"} | fields | secrets


def _fields(config: Config, folder: Path, scheme: str | None) -> dict[str, Any]:
    outer = next((name for name in _NESTED if config.get(name)), None)
    inner = config[outer] if outer else config
    inner = json.loads(inner) if isinstance(inner, str) else inner
    config = {name: value for name, value in inner.items() if value is not None}
    if "keys" in config:
        return _synthid(config, outer == "watermarking_config", scheme)
    if "algorithm_name" in config:
        return _markllm(config)
    if outer == "watermarking_config" or "hashing_key" in config:
        return _transformers_green_list(config)
    if "key" not in config and "key_file" not in config:
        raise Error("it has no `watermarking_config`, nor any other engine's watermark settings")
    # vLLM's key is a decimal number, and SGLang's is hexadecimal text.
    is_vllm = not {"algorithm", "context_width", "key_file", *_VLLM_SAMPLING}.isdisjoint(config)
    if is_vllm or scheme == "vllm_gumbel" or not isinstance(config["key"], str):
        return _vllm(config, folder)
    return _sglang(config)


def config_fields(source: PathLike, scheme: str | None = None) -> dict[str, Any]:
    """The fields, secret included, in a JSON file or in a model's generation_config.json.

    `scheme` settles settings that two engines could have written.
    """
    path = _model_files.locate(source, "generation_config.json")
    config = _model_files.read_json(path)
    try:
        return _fields(config, Path(path).parent, scheme)
    except Error as error:
        raise Error(f"{path}: {error}") from None
    except (AttributeError, TypeError, ValueError):
        raise Error(f"{path}: its watermark settings are malformed") from None
