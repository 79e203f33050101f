"""Sound and video as inputs of the command."""

import json
import os
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sketches import identity

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="there is no ffmpeg")
FRAMES = np.random.default_rng(0).integers(0, 256, (12, 16, 32, 3), dtype=np.uint8)


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Runs the command in a folder with photos.yaml, and gives its lines of JSON."""
    monkeypatch.chdir(tmp_path)
    write_pipeline("photos.yaml", "decode_image", {}, "image")

    def lines(*words, **options):
        words = [command, "run", "-o", "-", *words]
        done = subprocess.run(words, stdout=subprocess.PIPE, check=False, **options)
        results = [json.loads(line) for line in done.stdout.splitlines()]
        assert done.returncode == any("error" in result for result in results)
        return results

    return lines


def write_pipeline(name, module, settings, output):
    modules = {"m": {"use": module, "with": settings, "inputs": {"file": "file"}}}
    pipeline = {
        "stagewise": 1,
        "inputs": ["file"],
        "modules": modules,
        "outputs": {"y": f"m.{output}"},
    }
    Path(name).write_text(json.dumps(pipeline))


def identity_file(kind, shape):
    Path("m.onnx").write_bytes(identity(kind, shape))
    return "m.onnx"


def outputs(results):
    return np.array([result["outputs"]["y"] for result in results])


def write_wav(name, samples, rate, width=2):
    """`samples` is [time, channels], from -1 to 1."""
    whole = (samples * 2**31).astype("<i4").view(np.uint8).reshape(-1, 4)[:, 4 - width :]
    with wave.open(name, "wb") as file:
        file.setparams((samples.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes((whole ^ (0x80 if width == 1 else 0)).tobytes())


STEREO = np.array([[0.5, -0.25], [-1, 0], [0.125, 0.375]])


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_samples_take_the_shape_of_the_input(run, width):
    write_wav("a.wav", STEREO, 8000, width)
    mono = STEREO.mean(axis=1)
    for shape, expected in [
        (["t"], mono),
        (["n", "t"], mono[None]),
        ([1, 2, "t"], STEREO.T[None]),
        (["t", 2], STEREO),
    ]:
        results = run(identity_file("float32", shape), "a.wav", "--sample-rate", "8000")
        assert outputs(results)[0].tolist() == expected.tolist()


def test_a_sound_that_does_not_fit_is_refused(run, tmp_path):
    write_wav("a.wav", STEREO, 8000)
    rate = ["--sample-rate", "8000"]
    assert (
        "at 8000 Hz; say with --sample-rate"
        in run(identity_file("float32", ["t"]), "a.wav")[0]["error"]
    )
    assert "the sound has 2" in run(identity_file("float32", [6, "t"]), "a.wav", *rate)[0]["error"]
    assert "has 3 samples" in run(identity_file("float32", [1, 512]), "a.wav", *rate)[0]["error"]
    write_wav("a.wav", np.zeros((9999, 1)), 1)
    assert "limit" in run("m.onnx", "a.wav", "--sample-rate", "96000")[0]["error"]
    os.truncate(tmp_path / "a.wav", 5000)
    assert "truncated" in run("m.onnx", "a.wav", *rate)[0]["error"]


@pytest.mark.parametrize("rate", [8000, 44100])
def test_resampling_keeps_a_tone_and_drops_what_would_alias(run, rate):
    def tone(pitch, sample_rate):
        return 0.4 * np.sin(2 * np.pi * pitch * np.arange(sample_rate // 4) / sample_rate)

    write_wav("a.wav", (tone(440, rate) + (rate > 24000) * tone(12000, rate))[:, None], rate)
    write_pipeline("sound.yaml", "decode_audio", {"sample_rate": 16000, "layout": "t"}, "samples")
    samples = outputs(run("sound.yaml", "a.wav"))[0]
    np.testing.assert_allclose(samples[200:-200], tone(440, 16000)[200:-200], atol=2e-4)


def write_video(name, *options):
    """Without loss, and with uneven times between its frames."""
    words = "ffmpeg -v error -f rawvideo -pix_fmt rgb24 -s 32x16 -i - -vf setpts=N*N -fps_mode vfr"
    subprocess.run(
        [*words.split(), "-c:v", "png", *options, f"file:{name}"],
        input=FRAMES.tobytes(),
        check=True,
    )


@needs_ffmpeg
def test_one_pipeline_file_takes_photos_and_video(run):
    Image.fromarray(FRAMES[0]).save("a.png")
    names = ["-version.mov", "concat:a b;$(c)%d.mkv"]
    for name in names:
        write_video(name)
    results = run("photos.yaml", "--", "a.png", *names)
    assert [result.get("frame") for result in results] == [None, *range(12), *range(12)]
    np.testing.assert_array_equal(outputs(results), [FRAMES[0], *FRAMES, *FRAMES])
    np.testing.assert_array_equal(
        outputs(run(identity_file("uint8", ["h", "w", 3]), names[1])), FRAMES
    )


def test_it_takes_raw_frames_too(run):
    results = run("photos.yaml", "--video", "32x16", input=FRAMES.tobytes())
    np.testing.assert_array_equal(outputs(results), FRAMES)


@needs_ffmpeg
def test_a_video_is_turned_upright(run, tmp_path):
    write_video("a.mov")
    file = bytearray((tmp_path / "a.mov").read_bytes())
    matrix = file.rindex(b"tkhd") + 44
    file[matrix : matrix + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()
    (tmp_path / "a.mov").write_bytes(file)
    np.testing.assert_array_equal(
        outputs(run("photos.yaml", "a.mov")), np.rot90(FRAMES, -1, (1, 2))
    )


@needs_ffmpeg
def test_a_video_that_is_cut_short_fails_after_its_frames(run, tmp_path):
    write_video("a.mkv")
    os.truncate("a.mkv", (tmp_path / "a.mkv").stat().st_size // 2)
    *frames, last = run("photos.yaml", "a.mkv")
    assert f"ffmpeg failed after {len(frames)} frames" in last["error"]
    np.testing.assert_array_equal(outputs(frames), FRAMES[: len(frames)])


@needs_ffmpeg
def test_a_playlist_is_not_followed(run, tmp_path):
    write_video("a.mkv")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mkv\n")
    [result] = run("photos.yaml", "list.mp4")
    assert "not on whitelist" in result["error"]


def test_a_missing_ffmpeg_is_named(run, tmp_path):
    (tmp_path / "a.mp4").write_text("video")
    [result] = run("photos.yaml", "a.mp4", env=os.environ | {"PATH": str(tmp_path)})
    assert "install the package ffmpeg" in result["error"]


def test_a_pipeline_that_reads_files_itself_still_gets_their_bytes(run, tmp_path):
    for name in ["a.mp4", "a.txt", "a.jsonl"]:
        (tmp_path / name).write_text("1\n2")
        assert outputs(run(identity_file("uint8", ["n"]), name)).tolist() == [list(b"1\n2")]


@needs_ffmpeg
def test_resuming_runs_only_the_missing_frames(run, command, tmp_path):
    write_video("a.mov")
    words = [command, "run", "photos.yaml", "a.mov", "-o", "out", "--resume"]
    subprocess.run(words, check=True)
    (tmp_path / "out/a/frame-000007.npz").unlink()
    assert b"skipping 11 lines and frames" in subprocess.check_output(
        words, stderr=subprocess.STDOUT
    )
    np.testing.assert_array_equal(np.load("out/a/frame-000007.npz")["y"], FRAMES[7])
    write_video("a.mov", "-y", "-frames:v", "2")
    subprocess.run(words, check=True)
    assert sorted(file.stem for file in Path("out/a").iterdir()) == ["frame-000000", "frame-000001"]
