import csv
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import wave

import pandas as pd
import pytest
from filelock import FileLock

import workbench as wb
from tests.material import ROOT, emulated, real
from workbench.audio import RATE, read_audio
from workbench.progress import listening

QUICK = {"backend": "trtllm", "model": "tiny", "padding": "none", "max_new_tokens": 6}
QUICK |= {"listen": False}
VARY = {"beam_size": [1, 2]}


def write(file, samples):
    with wave.open(str(file), "wb") as stream:
        stream.setparams((1, 2, RATE, 0, "NONE", ""))
        stream.writeframes((samples * 32767).astype("<i2").tobytes())
    return file


@pytest.fixture
def clips(tmp_path):
    """Twelve different seconds of speech."""
    speech = read_audio(wb.bundled("one-talker")).samples
    (tmp_path / "clips").mkdir()
    return [write(tmp_path / f"clips/{n:02}.wav", speech[n * 6000 :][:RATE]) for n in range(12)]


def stored(folder):
    if not (folder / "results.sqlite").exists():
        return 0
    try:
        with sqlite3.connect(folder / "results.sqlite") as database:
            return database.execute("select count(*) from results").fetchone()[0]
    except sqlite3.OperationalError:  # the table is not there yet
        return 0


def test_rows_equal_single_runs_and_the_encoder_runs_once_a_padding(
    reference, monkeypatch, looping
):
    encoded, encode = [], reference.model.encode
    reference.forget()
    monkeypatch.setattr(
        reference.model, "encode", lambda *given: encoded.append(1) or encode(*given)
    )
    clip, vary = wb.bundled("two-talkers"), {"padding": ["waveform", "mel"], **VARY}
    result = wb.sweep([clip], backend="trtllm", model="tiny", device="cpu", vary=vary, listen=False)
    assert len(encoded) == 2
    assert result.baseline == "padding=mel beam_size=1"
    rows = result.rows.set_index("setting")
    assert rows.loc[result.baseline, "text"] == looping.text
    assert rows.loc[result.baseline, ["findings", "cost"]].tolist() == ["loop truncated", 96]
    beams = emulated(clip, padding="waveform", beam_size=2)
    assert rows.loc["padding=waveform beam_size=2", "text"] == beams.text
    assert rows.loc["padding=waveform beam_size=2", "cost"] == 2 * (len(beams.tokens) + 1)
    assert result.ranking["loop_rate"].tolist() == [0, 0, 1, 1]
    assert result.ranking[["error_rate", "rtf", "invented_rate"]].isna().all(axis=None)
    assert result.trace().text == result.worst["text"].iloc[0]


def test_lost_speech_is_found_and_a_clip_is_listened_to_once(tmp_path, monkeypatch):
    from workbench.listening import listener

    heard, hear = [], listener.Listener._heard
    monkeypatch.setattr(listener, "_listeners", type(listener._listeners)())
    monkeypatch.setattr(listener.Listener, "_heard", lambda *a: heard.append(a[1:]) or hear(*a))
    said = "The ferry leaves the harbour at seven, and it never waits for anyone."
    table = pd.DataFrame({"path": [wb.bundled("one-talker")], "text": [said]})
    # A gate that takes every window for silence.
    how = {"backend": "trtllm", "model": "tiny", "no_speech_threshold": 0, "out": tmp_path}
    how["vary"] = {"log_prob_threshold": [-0.01, -0.02, -5]}
    deaf = wb.sweep(table, listen=False, **how)
    assert (deaf.checked, heard) == (("text", "reference"), [])
    assert "not checked against the audio" in deaf.scope
    result = wb.sweep(table, **how)
    assert (result.decoded, result.checked) == (3, ("text", "audio", "reference"))
    assert heard and len(heard) == len(set(heard))
    assert result.rows["findings"].tolist() == ["speech-skipped word-errors"] * 2 + ["word-errors"]
    assert "Heard again" in result.rows["message"][0]
    assert result.rows["harmed"].tolist() == [True, True, False]


def test_a_real_engine_gives_measured_rows(clips):
    options = {"language": "en", "temperature": 0, "beam_size": 1}
    result = wb.sweep(clips[:1], backend="faster-whisper", model="tiny", device="cpu", **options)
    (row,) = result.rows.itertuples()
    assert (row.evidence, row.text) == ("measured", real(clips[0], **options).text)
    assert result.ranking["rtf"].iloc[0] == row.decode_seconds / row.seconds > 0
    assert "core" in result.hardware


def test_only_what_changed_is_decoded_again(clips, tmp_path):
    table = pd.DataFrame({"path": clips[:3], "text": "the ferry"})

    def run(**changes):
        return wb.sweep(table, out=tmp_path / "out", **QUICK | {"vary": VARY} | changes)

    first, again = run(), run()
    assert (first.decoded, again.decoded) == (6, 0)
    pd.testing.assert_frame_equal(first.rows, again.rows)
    with pytest.warns(UserWarning, match="3 of its 6 rows are replaced"):
        assert run(vary={"beam_size": [2, 3]}).decoded == 3
    assert run(max_new_tokens=5).decoded == 6
    table["text"] = "one more reference here"
    assert (run().decoded, set(run().rows["length"])) == (0, {4})
    stat = clips[0].stat()
    shutil.copy(clips[9], clips[0])
    os.utime(clips[0], ns=(stat.st_atime_ns, stat.st_mtime_ns))
    changed = run()
    assert changed.decoded == 2
    assert changed.rows["text"][0] != first.rows["text"][0]
    table["language"] = ["de", "en", "en"]
    assert run().decoded == 2


def test_a_bad_file_is_one_error_row_and_is_tried_again(clips, tmp_path):
    clips[1].write_text("not audio")
    corpus = [*clips[:2], tmp_path / "gone.wav", clips[0]]
    result = wb.sweep(corpus, vary=VARY, out=tmp_path / "out", **QUICK)
    errors = result.rows["error"].dropna().tolist()
    assert (len(result.rows), len(errors), result.decoded) == (6, 2, 2)
    assert "not audio" in errors[0] and "does not exist" in errors[1]
    shutil.copy(clips[2], clips[1])
    assert wb.sweep(corpus, vary=VARY, out=tmp_path / "out", **QUICK).decoded == 2
    with pytest.raises(wb.InputError, match=r"No clip could be decoded.*does not exist"):
        wb.sweep(corpus[2:3], **QUICK)


def test_a_variant_that_fails_costs_the_others_nothing(clips):
    result = wb.sweep(clips[:2], vary=[{"suppress_tokens": [99999]}, {}], **QUICK)
    assert result.rows["error"].notna().tolist() == [True, False] * 2
    assert result.ranking["failed"].to_dict() == {"as is": 0, "suppress_tokens=[99999]": 2}


def test_an_offset_picks_part_of_a_file(clips):
    part = {"audio_filepath": [wb.bundled("one-talker")] * 2, "offset": [3, 99], "duration": 1}
    rows = wb.sweep(pd.DataFrame(part), **QUICK).rows
    assert rows["text"][0] == wb.sweep(clips[8:9], **QUICK).rows["text"][0]
    assert rows["seconds"][0] == 1
    assert "nothing at 99 s" in rows["error"][1]


def test_a_clip_keeps_its_language_unless_that_is_varied(clips):
    table = pd.DataFrame({"path": clips[:2], "language": ["de", None]})
    with pytest.warns(UserWarning, match="manifest's language"):
        assert wb.sweep(table, language="fr", **QUICK).rows["decoded_as"].tolist() == ["de", "fr"]
    assert set(wb.sweep(table, vary={"language": ["it"]}, **QUICK).rows["decoded_as"]) == {"it"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"vary": {"beam_sise": [1]}}, "Did you mean 'beam_size'"),
        ({"vary": {"beam_size": [1, 0]}}, "beam_size must be"),
        ({"vary": {"padding": "mel"}}, "a list of values"),
        ({"vary": {"padding": []}}, "no values"),
        ({"vary": {"model": ["base"]}}, "one sweep for each model"),
        ({"backend": "faster-whisper"}, "padding=none is not available"),
    ],
)
def test_a_slip_is_refused_before_any_decoding(clips, tmp_path, changes, words):
    with pytest.raises(wb.InputError, match=words):
        wb.sweep(clips, out=tmp_path / "out", **QUICK | changes)
    assert not (tmp_path / "out").exists()


def test_a_sweep_that_fails_leaves_no_older_rows_to_pass_the_gate(clips, tmp_path):
    out = tmp_path / "out"
    good = wb.sweep(clips[:1], out=out, **QUICK)
    with pytest.raises(wb.InputError, match="No clip could be decoded"):
        wb.sweep([tmp_path / "gone.wav"], out=out, **QUICK)
    with pytest.raises(wb.InputError, match="has not finished"):
        wb.compare(good, out)
    assert wb.sweep(clips[:1], out=out, **QUICK).decoded == 0
    assert not wb.compare(good, out).worse


def test_the_folder_is_guarded(clips, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(wb.InputError, match="Another sweep"):
        wb.sweep(clips, out=tmp_path, **QUICK)
    (tmp_path / "rows.csv").write_text("path\nclips/00.wav\n")
    with pytest.raises(wb.InputError, match="also an input"):
        wb.sweep(tmp_path / "rows.csv", out=tmp_path, **QUICK)
    (tmp_path / "results.sqlite").write_text("not a database" * 20)
    with pytest.raises(wb.InputError, match="damaged"):
        wb.sweep(clips, out=tmp_path, **QUICK)


def test_text_stays_text_in_a_spreadsheet(clips, tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-2 中文", "a;=b"]
    result = wb.sweep(pd.DataFrame({"path": clips[0], "text": texts}), out=tmp_path, **QUICK)
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as stream:
        written = [row["reference"] for row in csv.DictReader(stream)]
    assert written == ["'=1+1", "'@SUM(A1)", "'-2 中文", "a;=b"]
    assert result.rows["reference"][0] == "=1+1"


def test_after_a_kill_the_same_command_does_just_the_rest(clips, tmp_path, capsys):
    from workbench.cli import main

    out = tmp_path / "out"
    command = ["sweep", str(clips[0].parent), "--backend=trtllm", "--model=tiny", f"--out={out}"]
    command += ["--set=padding=none", "--set=max_new_tokens=6", "--vary=beam_size=1,2", "--json"]
    command += ["--no-listen"]
    with subprocess.Popen([sys.executable, "-m", "workbench", *command], cwd=ROOT) as process:
        while process.poll() is None and stored(out) < 4:
            time.sleep(0.005)
        process.kill()
    kept = stored(out)
    assert 4 <= kept < 24
    assert main(["compare", str(out), str(out)]) == 2
    assert "has not finished" in capsys.readouterr().err
    assert main(command) == 0
    resumed = json.loads(capsys.readouterr().out)
    assert resumed["decoded"] == 24 - kept
    whole = wb.sweep(clips, vary=VARY, **QUICK)
    assert [row["text"] for row in resumed["rows"]] == whole.rows["text"].tolist()


def models_loaded():
    from workbench.decoding.reference import _loaded

    return _loaded.cache_info().misses


def test_a_cluster_gives_the_same_rows_though_a_worker_is_lost(clips, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    corpus = [*clips, tmp_path / "gone.wav"]
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        victims = [next(iter(cluster.workers.values())).pid]

        def lose_a_worker(_, fraction):
            if fraction and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        with listening(lose_a_worker):
            result = wb.sweep(corpus, vary=VARY, scheduler=cluster.scheduler_address, **QUICK)
        assert not victims
        assert max(client.run(models_loaded).values()) == 1
    assert result.decoded == 24
    pd.testing.assert_frame_equal(result.rows, wb.sweep(corpus, vary=VARY, **QUICK).rows)


def test_odd_files_never_end_a_sweep(clips, tmp_path):
    from workbench.plugins.corpus.spreadsheets import as_json

    blip = write(tmp_path / "blip.wav", read_audio(clips[0]).samples[:3])
    odd = [blip, "~take2.wav", "a\0.wav", "x" * 300, "\udcff.wav", "", tmp_path]
    result = wb.sweep([clips[0], *odd], out=tmp_path / "out", **QUICK)
    errors = [row["error"] for row in as_json(result.rows)]
    assert errors[0] is None and len(errors) == 8 and all(errors[2:])
