import { type Json, toList } from '../../../util/json.js'
import type { ServerEvent } from '../../events.js'
import type { Piece, Refusal, StreamReader } from '../../protocol.js'
import { Candidates } from './candidates.js'
import { fieldIn } from './fields.js'
import { hasHostedTools } from './request.js'

export class GeminiStream implements StreamReader {
  isComplete = false

  readonly #request: Json
  readonly #candidates = new Candidates(true)
  readonly #finished = new Set<unknown>()
  #latest: Json
  #hasText = false
  /** The provider gives a finish reason before it runs a tool of its own, and answers after that. */
  mayGoOn: boolean

  constructor(request: Json) {
    this.#request = request
    this.mayGoOn = hasHostedTools(request) || fieldIn(request, 'cachedContent') !== undefined
  }

  read({ data }: ServerEvent): Piece[] {
    if (!data) return []
    if (!data.error) this.#latest = data
    for (const candidate of toList(data.candidates))
      if (candidate?.finishReason) this.#finished.add(candidate.index ?? 0)
    this.isComplete ||=
      this.#finished.size >= countCandidates(this.#request) ||
      Boolean(data.promptFeedback?.blockReason)
    const pieces = this.#candidates.read(data)
    this.mayGoOn ||= pieces.some((piece) => piece.type === 'tool_call' && piece.hasRun)
    return pieces
  }

  end = () => []
  /** Each chunk has its own count of tokens, so no two differ only in their text. */
  findDelta = () => undefined
  isEnd = (event: ServerEvent) => this.isComplete && this.isLast(event)

  isLast({ data }: ServerEvent): boolean {
    // The client knows an error only if that arrives by itself.
    return (
      Boolean(data?.error) || toList(data?.candidates).some((candidate) => candidate?.finishReason)
    )
  }

  write({ data }: ServerEvent): boolean {
    this.#hasText ||= toList(data?.candidates?.[0]?.content?.parts).some(
      (part) => part?.text && !part.thought,
    )
    return true
  }

  refuse(refusal: Refusal): ServerEvent[] {
    const text = (this.#hasText ? '\n\n' : '') + refusal.text
    return [{ data: toRefusedReply({ ...refusal, text }, this.#request, this.#latest) }]
  }
}

function countCandidates(request: Json): number {
  return Number(fieldIn(fieldIn(request, 'generationConfig'), 'candidateCount')) || 1
}

export function toRefusedReply({ text, id, guardrails }: Refusal, request: Json, reply?: Json) {
  // A client parses the text of a structured reply, so such a refusal has its wording in `finishMessage` alone.
  const isStructured = /json/i.test(
    fieldIn(fieldIn(request, 'generationConfig'), 'responseMimeType'),
  )
  const content = { role: 'model', parts: isStructured ? [] : [{ text }] }
  return {
    candidates: [{ content, finishReason: 'SAFETY', finishMessage: text.trim(), index: 0 }],
    usageMetadata: reply?.usageMetadata,
    modelVersion: reply?.modelVersion,
    responseId: reply?.responseId ?? id,
    guardrails,
  }
}
