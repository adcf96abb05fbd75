// A run's model calls: what each was sent, what it replied, and what that cost.
import { get } from "./api.js";
import { faint, folded, inPortions, make } from "./dom.js";
import { cost, count, duration, listed, ownName, tokens } from "./format.js";
import { shown } from "./json.js";
import { exactMessage, value } from "./message.js";
import { Pager } from "./pager.js";

const PAGE = 25;

const section = (title, ...content) => [make("h3", {}, title), ...content];

const toolEntry = ({ name, description, parameters }) =>
  folded(name, () => [
    description && make("p", {}, description),
    make("pre", {}, shown(parameters)),
  ]);

export async function callDetails(runId, number) {
  const [call] = (await get("calls", { run_id: runId, start: number, limit: 1 })).calls;
  const { usage, tools, settings, messages } = call;
  const sent = make("div");
  const more = inPortions(sent, messages, exactMessage);
  const extras = [
    ["cached", usage.cached_tokens],
    ["of reasoning", usage.reasoning_tokens],
  ].filter(([, n]) => n);
  return [
    faint(
      listed(
        tokens(usage),
        ...extras.map(([name, n]) => `${n} ${name}`),
        usage.is_estimate && "estimated",
        cost(usage.cost),
        duration(call.seconds),
      ),
    ),
    ...section(`Sent: ${count(messages.length, "message")}`, sent, more),
    ...section("Tools", ...(tools.length ? tools.map(toolEntry) : [faint("None.")])),
    ...section("Settings", ...Object.entries(settings).map(([name, each]) => value(name, each))),
    call.output_schema && value("Output schema", call.output_schema),
    !(call.output_schema || Object.keys(settings).length) && faint("The model's own."),
    ...section("Reply", exactMessage(call.reply)),
  ];
}

export function callsPane(runId) {
  const load = async (asked) => {
    const start =
      asked ?? Math.max((await get("calls", { run_id: runId, limit: 0 })).total - PAGE, 0);
    const { calls, total } = await get("calls", { run_id: runId, start, limit: PAGE, brief: true });
    return { items: calls, start, total };
  };
  const draw = ({ number, agent_name, executor_id, step, usage, seconds }) => {
    const item = /\[\d+\]/.exec(executor_id)?.[0] ?? "";
    const about = make(
      "span",
      { class: "faint" },
      listed(`step ${step}`, tokens(usage), cost(usage.cost), duration(seconds)),
    );
    return folded(
      [`Call ${number}: ${ownName(agent_name)}${item} `, about],
      () => callDetails(runId, number),
      { class: "entry" },
    );
  };
  return new Pager({
    size: PAGE,
    noun: "call",
    empty: "It has kept no model call.",
    load,
    key: (call) => call.number,
    draw,
  });
}
