import librosa
import numpy as np
import pytest

import workbench as wb
from workbench.audio import read_audio
from workbench.mel import WINDOW_SAMPLES, filter_bank, log_mel


@pytest.fixture(scope="module")
def samples():
    return read_audio(wb.bundled("two-talkers")).samples[:-37]


@pytest.mark.parametrize("bins", [80, 128])
def test_the_filters_are_librosas(bins):
    expected = librosa.filters.mel(sr=16000, n_fft=400, n_mels=bins)
    np.testing.assert_allclose(filter_bank(bins), expected, atol=1e-8)


@pytest.mark.parametrize(("bins", "copies"), [(80, 1), (128, 3)])
def test_a_tail_of_zeros_gives_faster_whispers_mel(samples, bins, copies):
    from faster_whisper.feature_extractor import FeatureExtractor

    samples = np.tile(samples, copies)
    expected = FeatureExtractor(feature_size=bins)(samples)[:, :-1]
    np.testing.assert_allclose(log_mel(samples, bins, tail="zeros"), expected, atol=1e-5)


def test_a_padded_waveform_gives_transformers_mel(samples):
    from transformers import WhisperFeatureExtractor

    expected = WhisperFeatureExtractor()(samples, sampling_rate=16000).input_features[0]
    padded = np.pad(samples, (0, WINDOW_SAMPLES - len(samples)))
    np.testing.assert_allclose(log_mel(padded, 80), expected, atol=1e-4)
