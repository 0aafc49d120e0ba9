// Node clients as their READMEs use them, with retries off: node clients.mjs NAME
import { createInterface } from "node:readline";

const apiKey = "none", model = "model", prompt = "Say hello.";
const messages = [{ role: "user", content: prompt }];

const clients = {
  async openai(baseURL) {
    const { OpenAI } = await import("openai");
    const client = new OpenAI({ baseURL, apiKey, maxRetries: 0, logLevel: "off" });
    let text = "", finish_reason = null;
    for await (const chunk of await client.chat.completions.create({ model, messages, stream: true })) {
      const choice = chunk.choices.find((each) => !each.index);
      text += choice?.delta?.content ?? "";
      finish_reason = choice?.finish_reason || finish_reason;
    }
    return { text, finish_reason };
  },
  async anthropic(baseURL) {
    const { Anthropic } = await import("@anthropic-ai/sdk");
    const client = new Anthropic({ baseURL, apiKey, maxRetries: 0, logLevel: "off" });
    const message = await client.messages.stream({ model, messages, max_tokens: 64 }).finalMessage();
    return { text: message.content.map((block) => block.text ?? "").join(""), finish_reason: message.stop_reason };
  },
  async genai(baseUrl) {
    const { GoogleGenAI } = await import("@google/genai");
    const client = new GoogleGenAI({ apiKey, vertexai: false, httpOptions: { baseUrl } });
    let text = "", finish_reason = null;
    for await (const chunk of await client.models.generateContentStream({ model, contents: prompt })) {
      text += chunk.text ?? "";
      finish_reason = chunk.candidates?.[0]?.finishReason || finish_reason;
    }
    return { text, finish_reason };
  },
  async ai(baseURL) {
    const [{ streamText }, { createOpenAI }] = await Promise.all([import("ai"), import("@ai-sdk/openai")]);
    const chat = createOpenAI({ baseURL, apiKey }).chat(model);
    let text = "", finish_reason = null;
    for await (const part of streamText({ model: chat, prompt, maxRetries: 0, onError() {} }).fullStream) {
      if (part.type === "error") throw part.error;
      if (part.type === "text-delta") text += part.text;
      if (part.type === "finish") finish_reason = part.finishReason;
    }
    return { text, finish_reason };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, base_url } = JSON.parse(line);
  const result = await clients[process.argv[2]](base_url).then(
    (answer) => ({ ok: true, ...answer }),
    (error) => ({ ok: false, why: String(error) }),
  );
  console.log(JSON.stringify({ id, ...result }));
}
