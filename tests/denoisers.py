"""Tiny masked models for the tests."""

import numpy as np
import torch
import wmrs
from support import SECRET
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast, RobertaConfig, RobertaForMaskedLM
from wmrs import _core

WORDS = 60
START, END, MASK = range(WORDS, WORDS + 3)
SIZE = WORDS + 3


class Markov(torch.nn.Module):
    """The exact conditionals of a Markov chain, given the words of a canvas."""

    def __init__(self, seed=0, spread=1.0):
        super().__init__()
        random = torch.Generator().manual_seed(seed)
        weights = spread * torch.randn(WORDS, WORDS, generator=random)
        self.register_buffer("steps", weights.softmax(1))
        self.embedding = torch.nn.Embedding.from_pretrained(torch.eye(SIZE))
        self.head = torch.nn.Linear(SIZE, SIZE, bias=False)
        self.head.weight.data = torch.eye(SIZE)

    def get_input_embeddings(self):
        return self.embedding

    def get_output_embeddings(self):
        return self.head

    def forward(self, ids):
        seen = torch.where(ids[..., None] < WORDS, self.embedding(ids)[..., :WORDS], 1).unbind(1)
        before, after = [torch.ones_like(seen[0])], [torch.ones_like(seen[0])]
        for left, right in zip(seen[:-1], seen[:0:-1], strict=True):
            before.append(normalised((before[-1] * left) @ self.steps))
            after.append(normalised((after[-1] * right) @ self.steps.T))
        log_p = normalised(torch.stack(before, 1) * torch.stack(after[::-1], 1)).log()
        return self.head(torch.nn.functional.pad(log_p, (0, SIZE - WORDS), value=-30))


def normalised(weights):
    return weights / weights.sum(-1, keepdim=True)


def word_tokenizer(folder, mask=True):
    """Reads "w0" to "w59", and frames a text as a masked LM's does."""
    vocabulary = {f"w{id}": id for id in range(WORDS)} | {"<s>": START, "</s>": END, "<mask>": MASK}
    inner = Tokenizer(models.WordLevel(vocabulary, "</s>"))
    inner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    frame = [("<s>", START), ("</s>", END)]
    inner.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=frame)
    names = {"bos_token": "<s>", "eos_token": "</s>"} | ({"mask_token": "<mask>"} if mask else {})
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=inner, **names)
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_masked_lm(folder, seed=0, mask=True):
    """An untrained RoBERTa on the word tokenizer."""
    word_tokenizer(folder, mask)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = {"pad_token_id": END, "bos_token_id": START, "eos_token_id": END}
    config = RobertaConfig(
        vocab_size=SIZE, intermediate_size=32, initializer_range=0.12, **sizes, **ids
    )
    torch.manual_seed(seed)
    RobertaForMaskedLM(config).save_pretrained(folder)
    return folder


def word_texts(count=40, length=48, seed=0):
    rows = np.random.default_rng(seed).integers(0, WORDS, (count, length))
    return [" ".join(f"w{id}" for id in row) for row in rows]


def write_table(path, bands, count=4, fingerprint=None):
    path.write_bytes(_core.band_table_file(bytes(map(int, bands)), count, fingerprint, {}))
    return path


def bands_key(secret=SECRET, **fields):
    defaults = {"vocab_size": SIZE, "special_ids": [START, END, MASK]}
    defaults = {} if "tokenizer" in fields else defaults
    return wmrs.Key.from_dict({"scheme": "bands", "secret": secret, **defaults, **fields})
