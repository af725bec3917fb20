"""The real models: downloaded or exported on first use, and kept in .models/."""

import subprocess
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent.parent / ".models"
NAMES = ("minilm", "resnet50", "distilgpt2", "piper")
_DOWNLOADS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
_PLANT = """
import sys, onnx, onnxslim
model = onnxslim.slim(sys.argv[1])
weights = {each.name: each for each in model.graph.initializer}
node = [n for n in model.graph.node if n.op_type == "Div" and "attention/self" in n.name][3]
scale = onnx.numpy_helper.to_array(weights[node.input[1]]) * 1.015
model.graph.initializer.append(onnx.numpy_helper.from_array(scale.astype("f"), "wrong_scale"))
node.input[1] = "wrong_scale"
onnx.save(model, sys.argv[2])
"""


def path_of(name):
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        if name in _DOWNLOADS:
            from huggingface_hub import hf_hub_download

            path.unlink(missing_ok=True)
            path.symlink_to(hf_hub_download(*_DOWNLOADS[name]))
        else:
            _export(name, path)
    return path


def faulty_minilm():
    """The slimmed MiniLM, with one attention scale off by 1.5%."""
    path = FOLDER / "minilm-slimmed.onnx"
    if not path.exists():
        plant = [sys.executable, "-c", _PLANT, path_of("minilm"), path]
        subprocess.run(plant, check=True)  # apart, so that its memory is in no measurement
    return path


def _export(name, path):
    import torch
    import transformers

    class Classifier(torch.nn.Sequential):
        def forward(self, pixel_values):
            return self[0](pixel_values).logits

    class LanguageModel(torch.nn.Sequential):
        def forward(self, input_ids, attention_mask):
            return self[0](input_ids, attention_mask=attention_mask, use_cache=False).logits

    class Encoder(torch.nn.Sequential):
        def forward(self, input_ids, attention_mask):
            return self[0](input_ids, attention_mask=attention_mask).last_hidden_state

    if name == "t5-encoder":  # by the older exporter, whose names tell the layers
        loader, inputs = transformers.T5EncoderModel, inputs_for(name, batch=2, length=9)
        torch.onnx.export(
            Encoder(
                loader.from_pretrained("google-t5/t5-small", attn_implementation="eager")
            ).eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            path,
            dynamo=False,
            opset_version=17,
            input_names=list(inputs),
            output_names=["last_hidden_state"],
            dynamic_axes={each: {0: "batch", 1: "length"} for each in inputs},
        )
        return
    axes = {0: torch.export.Dim("batch")}
    if name == "resnet50":
        loader = transformers.AutoModelForImageClassification
        model = Classifier(loader.from_pretrained("microsoft/resnet-50"))
    else:
        loader = transformers.AutoModelForCausalLM
        model = LanguageModel(loader.from_pretrained("distilbert/distilgpt2"))
        axes[1] = torch.export.Dim("length", max=512)
    example = tuple(map(torch.from_numpy, inputs_for(name, batch=2, length=9).values()))
    shapes = (axes,) * len(example)
    torch.onnx.export(
        model.eval(), example, path, dynamo=True, optimize=False, dynamic_shapes=shapes
    )


def inputs_for(name, batch, length):
    """Seeded inputs with real padding. Piper's noise is scaled to zero, so that runs compare."""
    rng = np.random.default_rng(0)
    if name == "resnet50":
        return {"pixel_values": rng.standard_normal((batch, 3, 224, 224), np.float32)}
    ids = rng.integers(1, 100 if name == "piper" else 30000, (batch, length))
    lengths = np.maximum(length - 3 * np.arange(batch), 1)
    if name == "piper":
        scales = np.array([0, 1, 0], np.float32)
        return {"input": ids, "input_lengths": lengths, "scales": scales}
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask}
    return inputs | {"token_type_ids": np.zeros_like(ids)} if name == "minilm" else inputs
