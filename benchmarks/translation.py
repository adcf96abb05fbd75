"""How well `translate` translates: python -m benchmarks.translation SENTENCES.json --source fr.

The file is a list of objects, each with one sentence under several languages' codes.
"""

import argparse
import json
import logging
from pathlib import Path

import anyio
import py3langid
import sacrebleu

from agentflow import ExecutorCompletedEvent, load_client
from orchestrations.recipes.translate import translate


def first_draft(run):
    completed = (event for event in run.events if isinstance(event, ExecutorCompletedEvent))
    return next(event.data.text for event in completed if event.executor_id == "translator")


def chrf(texts, references):
    return sacrebleu.corpus_chrf(texts, [references]).score


def is_untranslated(text, source, reference, source_code):
    """By the detector alone, or by being nearer to the source than to the reference."""
    is_nearer = chrf([text], [source]) > chrf([text], [reference])
    return is_nearer or py3langid.classify(text)[0] == source_code


async def measure(client, rows, source, target, log):
    workflow = translate(client, to=target)
    sources, references = ([row[code] for row in rows] for code in (source, target))
    runs = []
    for sentence in sources:
        runs.append(run := await workflow.run(sentence))
        if log:
            print(json.dumps([first_draft(run), vars(run.outputs[0].segments[0])]), flush=True)
    results, drafts = [run.outputs[0] for run in runs], list(map(first_draft, runs))
    texts = [result.text for result in results]
    passed = [n for n, result in enumerate(results) if result.passed]
    wrongly = sum(is_untranslated(texts[n], sources[n], references[n], source) for n in passed)
    print(f"{client.model}, {source} to {target}, {len(rows)} sentences")
    print(f"The source, copied: chrF {chrf(sources, references):.1f}")
    print(f"The first draft: chrF {chrf(drafts, references):.1f}, {len(rows)} calls")
    calls = sum(run.usage.model_calls for run in runs)
    print(f"The loop: chrF {chrf(texts, references):.1f}, {calls} calls")
    print(f"Passed: {len(passed)}, of which untranslated: {wrongly}")
    kept = sum(map(str.__eq__, texts, sources))
    revised = sum(text not in others for text, *others in zip(texts, drafts, sources, strict=True))
    print(f"Ended with a revision: {revised}; with the source: {kept}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--source", default="fr")
    parser.add_argument("--target", default="en")
    parser.add_argument("--model", default="local")
    parser.add_argument("--base-url")
    parser.add_argument("--first", type=int, help="use only this many sentences")
    parser.add_argument("--log", action="store_true", help="print each result")
    options = parser.parse_args()
    logging.getLogger("agentflow").setLevel(logging.ERROR)
    rows = json.loads(options.sentences.read_bytes())[: options.first]
    client = load_client(options.model, base_url=options.base_url)
    anyio.run(measure, client, rows, options.source, options.target, options.log)


if __name__ == "__main__":
    main()
