import type { Json } from '../util/json.js'

/** The tokens that a reply, or a piece of a stream, reports in the shape of any traced client. */
export function readTokens(piece: Json): { input: number; output: number } {
  const holder = piece?.response?.usage ? piece.response : (piece?.message ?? piece?.metadata)
  const usage = piece?.usage ?? piece?.usageMetadata ?? holder?.usage ?? {}
  const count = (...keys: string[]) =>
    keys.reduce((sum, key) => sum + (Number(usage[key]?.total ?? usage[key]) || 0), 0)
  const cached = count('cache_read_input_tokens', 'cache_creation_input_tokens')
  return {
    input: count('prompt_tokens', 'input_tokens', 'inputTokens', 'promptTokenCount') + cached,
    output: count(
      'completion_tokens',
      'output_tokens',
      'outputTokens',
      'candidatesTokenCount',
      'thoughtsTokenCount',
    ),
  }
}
