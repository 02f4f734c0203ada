// One tool loop through the Vercel AI SDK's Responses client. It prints the first step's reasoning and the answer.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText } from "ai";

const [url, delivery, storage] = process.argv.slice(2);
const openai = createOpenAI({ baseURL: `${url}/v1`, apiKey: "unused" });
const result = await (delivery === "streamed" ? streamText : generateText)({
  model: openai("actor"),
  prompt: "What is here?",
  stopWhen: stepCountIs(2),
  providerOptions: { openai: { store: storage === "stored" } },
  tools: {
    shell: openai.tools.shell({
      execute: async ({ action }) => ({
        output: [{ stdout: `ran ${action.commands}`, stderr: "", outcome: { type: "exit", exitCode: 0 } }],
      }),
    }),
    local_shell: openai.tools.localShell({ execute: async ({ action }) => ({ output: `ran ${action.command} locally` }) }),
    apply_patch: openai.tools.applyPatch({
      execute: async ({ operation }) => ({ status: "completed", output: `patched ${operation.path} with ${operation.diff}` }),
    }),
  },
});
console.log(JSON.stringify({ reasoning: (await result.steps)[0].reasoningText, text: await result.text }));
