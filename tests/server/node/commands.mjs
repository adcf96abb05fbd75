// Runs the command on each line of input, and prints what `state` then gives, with any error.
import { createInterface } from "node:readline";

export async function obey(commands, state) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...given] = JSON.parse(line);
    let error = null;
    try {
      await commands[name](...given);
    } catch (thrown) {
      error = String(thrown.message ?? thrown);
    }
    console.log(JSON.stringify({ error, ...state(error) }));
  }
}
