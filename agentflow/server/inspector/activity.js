// What a run's events say of its nodes and tools: which are at work, which failed, and how long they took.

export class Activity {
  active = new Set();
  failed = new Set();
  toolRuns = new Map();

  note({ type, executor_id: node, time, call, status }) {
    if (type === "SuperStepStartedEvent" || status === "running") this.failed.clear();
    if (type === "SuperStepCompletedEvent" || type === "RunStatusEvent") this.active.clear();
    else if (type === "ExecutorInvokedEvent" || type === "AgentResponseUpdateEvent")
      this.active.add(node);
    else if (type === "ExecutorCompletedEvent" || type === "ExecutorFailedEvent")
      this.active.delete(node);
    if (type === "ExecutorFailedEvent") this.failed.add(node);
    if (type === "ToolCallEvent") this.toolRuns.set(call.id, { name: call.name, began: time });
    if (type === "ToolResultEvent" && this.toolRuns.has(call.id))
      this.toolRuns.get(call.id).ended = time;
  }
}
