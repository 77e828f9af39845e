"""lm-evaluation-harness, through the server."""

import json

import pytest

from harness import RANDOM_MODEL, direct_logprobs

QUESTIONS = [
    {"question": "The sky is", "choices": ["blue", "a kind of soup"], "answer": 0},
    {"question": "Two and two make", "choices": ["five", "four", "twenty two"], "answer": 1},
]


def test_the_harness_gets_the_log_likelihoods_of_logits(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path))
    import lm_eval
    from lm_eval.models.openai_completions import LocalCompletionsAPI
    from lm_eval.tasks import TaskManager

    (tmp_path / "questions.json").write_text("\n".join(map(json.dumps, QUESTIONS)))
    task = {
        "task": "tiny",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": str(tmp_path / "questions.json")},
        "test_split": "train",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }
    model = LocalCompletionsAPI(
        base_url=server.url + "/v1/completions", model=str(RANDOM_MODEL), batch_size=2
    )
    manager = TaskManager(include_defaults=False)
    results = lm_eval.simple_evaluate(model, tasks=[task], task_manager=manager, bootstrap_iters=0)

    assert len(results["samples"]["tiny"]) == len(QUESTIONS)
    for sample in results["samples"]["tiny"]:
        for (context, answer), (score, is_greedy) in zip(
            sample["arguments"], sample["filtered_resps"], strict=True
        ):
            tokens = model.tok_encode(context + answer)
            logprobs = direct_logprobs(RANDOM_MODEL, tokens, tmp_path)
            places = range(len(model.tok_encode(context)), len(tokens))
            assert score == pytest.approx(sum(logprobs[i - 1, tokens[i]] for i in places), abs=1e-4)
            assert is_greedy == all(logprobs[i - 1].argmax() == tokens[i] for i in places)
