"""An Env behind Gymnasium's vector API."""

import copy

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
import slider
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector

import mjxsim
from mjxsim.gym import _spectator


@pytest.fixture(scope="module")
def env():
    return mjxsim.make(slider.Slider(fence=0.5), 4, slider.scene())


def test_through_gymnasiums_wrappers(env):
    inner = mjxsim.gym.VectorEnv(env)
    assert inner.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
    with pytest.raises(gymnasium.error.ResetNeeded):
        inner.step(inner.action_space.sample())
    wrapped = vector.DictInfoToList(vector.RecordEpisodeStatistics(vector.ClipAction(vector.FlattenObservation(inner))))
    first, _ = wrapped.reset(seed=1)
    returns = np.zeros(4)
    ended = []
    for count in range(8):
        obs, reward, terminated, truncated, infos = wrapped.step(np.array([[9], [0], [0], [0]], np.float32))
        assert obs in wrapped.observation_space
        returns += reward
        assert (obs[0, 0] == 0) == (reward[0] == 0) == (count in (3, 7))
        for world, info in enumerate(infos):
            assert ("episode" in info) == (terminated | truncated)[world]
            if "episode" in info:
                assert info["episode"]["r"] == pytest.approx(returns[world]) and "success" in info
                assert (obs[world, 0] > 0.5) == terminated[world]
                ended.append((world, info["episode"]["l"]))
                returns[world] = 0
    assert ended == [(0, 3), (1, 6), (2, 6), (3, 6), (0, 3)]
    assert (wrapped.reset(seed=1)[0] == first).all() and (wrapped.reset()[0] != first).any()


def test_without_auto_reset_a_mask_restarts_worlds():
    gym = mjxsim.gym.VectorEnv(mjxsim.make(slider.Slider(), 4, slider.scene(), auto_reset=False))
    assert gym.metadata["autoreset_mode"] == AutoresetMode.DISABLED
    gym.reset(seed=0)
    gym.step(np.ones((4, 1)))
    obs, _ = gym.reset(options={"reset_mask": np.array([True, False, False, True])})
    assert obs in gym.observation_space and (obs["proprio"][:, 0] > 0).tolist() == [False, True, True, False]


def test_torch_tensors_give_what_numpy_gives(env, torch):
    ours = mjxsim.gym.VectorEnv(env, arrays="torch")
    plain = mjxsim.gym.VectorEnv(env)
    ours.reset(seed=2)
    plain.reset(seed=2)
    for _ in range(6):
        action = torch.rand(4, 2, requires_grad=True)[:, :1]
        got = ours.step(action)
        expected = plain.step(action.detach().numpy())
        assert got[0]["top"].dtype == torch.uint8 and got[2].dtype == torch.bool
        assert torch.equal(got[0]["top"], torch.tensor(expected[0]["top"])) and got[1].tolist() == expected[1].tolist()
        got[0]["proprio"].zero_()
    assert got[4]["privileged"].tolist() == expected[4]["privileged"].tolist()


def test_same_step_resets_are_laid_out_as_gymnasiums_own(env):
    ours = mjxsim.gym.VectorEnv(env, autoreset="same_step")
    single = mjxsim.gym.SingleEnv(env)
    theirs = gymnasium.vector.SyncVectorEnv([lambda: copy.copy(single)] * 4, autoreset_mode=AutoresetMode.SAME_STEP)
    assert ours.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    ours.reset(seed=0)
    theirs.reset(seed=0)
    for _ in range(7):
        results = [worlds.step(np.array([[1], [0.1], [0], [0]], np.float32)) for worlds in (ours, theirs)]
        (obs, _, *ends, info), (their_obs, _, *their_ends, their_info) = results
        np.testing.assert_allclose(obs["proprio"], their_obs["proprio"], atol=1e-6)
        np.testing.assert_array_equal(ends, their_ends)
        assert ("final_obs" in info) == ("final_obs" in their_info) == np.any(ends)
        if "final_obs" in info:
            np.testing.assert_array_equal(info["final_info"]["_success"], their_info["final_info"]["_success"])
            for last, their_last in zip(info["final_obs"], their_info["final_obs"], strict=True):
                assert last is their_last is None or last["proprio"] == pytest.approx(their_last["proprio"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Box observation space m..imum value is")
def test_a_registered_task_passes_check_env_and_can_be_filmed(cpu, tmp_path):
    single = gymnasium.make("mjxsim/Reach-v0", render_mode="rgb_array", size=16, physics="mujoco")
    assert single.observation_space["wrist"].shape == (16, 16, 3)
    check_env(single.unwrapped, skip_render_check=True, skip_close_check=True)
    many = gymnasium.make_vec("mjxsim/Cartpole-v0", 2, render_mode="rgb_array", physics="mujoco")
    assert isinstance(many, mjxsim.gym.VectorEnv)
    for name, filmed in {
        "one": gymnasium.wrappers.RecordVideo(single, tmp_path / "one"),
        "many": vector.RecordVideo(many, tmp_path / "many"),
    }.items():
        filmed.reset(seed=0)
        for _ in range(3):
            filmed.step(np.ones(filmed.action_space.shape, np.float32))
        filmed.close()
        _, first, *_, last = imageio_ffmpeg.read_frames(str(next((tmp_path / name).glob("*.mp4"))))
        assert first != last


def test_environments_that_are_drawn_in_turn_keep_their_renderers(env):
    other = env.replace(worlds=1)
    first = _spectator(env)
    assert _spectator(other) is not first and _spectator(env) is first


def test_make_vec_takes_an_episode_limit_and_a_seed_for_each_world():
    envs = gymnasium.make_vec("mjxsim/Cartpole-v0", num_envs=3, max_episode_steps=2, physics="mujoco")
    starts = envs.reset(seed=[5, 6, 5])[0]["proprio"]
    alone = gymnasium.make("mjxsim/Cartpole-v0", physics="mujoco").reset(seed=5)[0]["proprio"]
    assert (starts == alone).all(1).tolist() == [True, False, True]
    assert [envs.step(np.zeros((3, 1), np.float32))[3].all() for _ in range(2)] == [False, True]
    with pytest.raises(ValueError, match="one for each of the 3 worlds"):
        envs.reset(seed=[1, 2])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_refused_and_does_not_hang(capfd):
    with pytest.raises((EOFError, ConnectionError)):
        gymnasium.make_vec("mjxsim/Cartpole-v0", 1, "async", {"context": "fork"}, physics="mujoco")
    assert "forked after JAX had started" in capfd.readouterr().err


def test_lerobot_is_given_every_entry_and_hears_of_success_only_at_the_end():
    class Goal(slider.Slider):
        def observe(self, key, model, data, memory, frames):
            return super().observe(key, model, data, memory, frames) | {"a/goal": data.qpos[None]}

        def evaluate(self, model, data, memory):
            return 0.0, False, {"success": data.qpos[0] < 0.1}, memory

    envs = mjxsim.adapters.lerobot(mjxsim.make(Goal(), 2, slider.scene(), physics="mujoco"))
    obs, _ = envs.reset(seed=0)
    assert obs.keys() == {"pixels", "agent_pos", "a_goal"} and obs["a_goal"].shape == (2, 2)
    infos = [envs.step(np.array([[0], [0.3]], np.float32))[4] for _ in range(6)]
    assert infos[0]["success"].all() and not any(info["is_success"].any() for info in infos[:-1])
    assert infos[-1]["final_info"]["is_success"].tolist() == [True, False]
