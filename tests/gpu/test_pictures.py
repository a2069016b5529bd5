"""A projector on the GPU gives the logits that it gives on the CPU."""

import pytest
from support.seeing import SEERS, noise, write_seer

from streamers import Generator, Message
from streamers.backends.llama import native


@pytest.mark.parametrize("kind", SEERS)
def test_a_picture_is_seen_as_on_the_cpu(tmp_path, kind):
    model = write_seer(tmp_path, kind)

    def chances(device):
        question = [Message("user", "Which?", pictures=(noise(1),))]
        with Generator(model, device=device, cache=False) as generator:
            return generator.generate(question, choices=list("12345")).choices

    assert chances("auto") == pytest.approx(chances("cpu"), abs=0.02)


def test_the_projector_goes_on_the_gpu(tmp_path, gpus, monkeypatch):
    chosen, projector = [], native.Projector

    def recording(path, model, threads, batch, gpu=None):
        chosen.append(gpu)
        return projector(path, model, threads, batch, gpu)

    monkeypatch.setattr(native, "Projector", recording)
    with Generator(write_seer(tmp_path), cache=False) as generator:
        generator.generate([Message("user", "Which?", pictures=(noise(1),))], max_tokens=1)
    assert chosen == gpus[:1]
