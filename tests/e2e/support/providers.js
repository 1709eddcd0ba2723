// Loopback stand-ins for the plan providers. Each refuses what its provider's API refuses, with that API's error body.
import { listen } from './mcp.js';

export const KEY = 'test-key-123';

const chatError = (status, message, code) => [status, { error: { message, type: 'invalid_request_error', param: null, code } }];
const googleError = (code, message, status) => [code, { error: { code, message, status } }];

function chatCompletions({ base, model, unknownModel }) {
  return ({ url, headers, body }, content) => {
    if (url !== `${base}/chat/completions`) return [404, {}];
    if (headers.authorization !== `Bearer ${KEY}`) return chatError(401, 'Incorrect API key provided.', 'invalid_api_key');
    if (body.model !== model) return unknownModel(body.model);
    // Neither DeepSeek nor OpenAI's older models take a schema, and reasoning models take no temperature.
    if (body.response_format?.type !== 'json_object') return chatError(400, 'This response_format type is unavailable.', null);
    if ('temperature' in body) return chatError(400, "Unsupported value: 'temperature'.", 'unsupported_value');
    if (!/json/i.test(JSON.stringify(body.messages))) return chatError(400, "'messages' must contain the word 'json'.", null);
    const choices = [{ index: 0, message: { role: 'assistant', content }, finish_reason: 'stop' }];
    const usage = { prompt_tokens: 9, completion_tokens: 9, total_tokens: 18 };
    return [200, { id: 'chatcmpl-1', object: 'chat.completion', created: 1, model: body.model, choices, usage }];
  };
}

function generateContent({ url, headers, body }, text) {
  const model = url.match(/^\/v1beta\/models\/([^:/]+):generateContent$/)?.[1];
  if (!model) return [404, {}];
  if (headers['x-goog-api-key'] !== KEY) return googleError(400, 'API key not valid. Please pass a valid API key.', 'INVALID_ARGUMENT');
  if (model !== 'gemini-flash-latest') return googleError(404, `models/${model} is not found for API version v1beta.`, 'NOT_FOUND');
  const { responseMimeType, responseSchema } = body.generationConfig;
  if (responseMimeType !== 'application/json' || /additionalProperties|\$ref|\$schema/.test(JSON.stringify(responseSchema))) {
    return googleError(400, 'Invalid JSON payload received.', 'INVALID_ARGUMENT');
  }
  const candidates = [{ content: { role: 'model', parts: [{ text }] }, finishReason: 'STOP', index: 0 }];
  return [200, { candidates, usageMetadata: { promptTokenCount: 9, candidatesTokenCount: 9, totalTokenCount: 18 }, modelVersion: model }];
}

export const PROVIDERS = {
  openai: {
    variable: 'OPENAI_API_KEY',
    base: '/v1',
    model: 'gpt-5.6-terra',
    unknownModel: (model) => chatError(404, `The model \`${model}\` does not exist or you do not have access to it.`, 'model_not_found'),
  },
  google: { variable: 'GOOGLE_GENERATIVE_AI_API_KEY', base: '/v1beta', model: 'gemini-flash-latest' },
  deepseek: {
    variable: 'DEEPSEEK_API_KEY',
    base: '',
    model: 'deepseek-flash',
    unknownModel: () => chatError(400, 'Model Not Exist', 'invalid_request_error'),
  },
};

/** Points `provider` at a mock that answers with `text`, after `faults` (each a status, or a promise to await) are used up. */
export async function mockProvider(t, world, provider, text) {
  const api = PROVIDERS[provider];
  const answer = provider === 'google' ? generateContent : chatCompletions(api);
  const mock = { text, faults: [], requests: [] };
  const url = await listen(t, async (request, response) => {
    const sent = Buffer.concat(await request.toArray()).toString();
    mock.requests.push(sent);
    const fault = await mock.faults.shift();
    const [status, body] = fault
      ? [fault, { error: { message: 'Scripted trouble' } }]
      : answer({ url: request.url, headers: request.headers, body: JSON.parse(sent) }, mock.text);
    response.writeHead(status, { 'content-type': 'application/json', 'retry-after': '0' }).end(JSON.stringify(body));
  });
  await world.set({ [`plan.${provider}_url`]: url + api.base });
  return mock;
}
