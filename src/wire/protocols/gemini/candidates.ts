/** The candidates of a reply. Each chunk of a stream has the same shape. */
import { keys } from '../../../content/places.js'
import { findTextFile } from '../../../content/text-files.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import { callAt, onLeaving, othersIn, placedAt, proseAt, textAt } from '../../pieces.js'
import type { Piece } from '../../protocol.js'
import { Rewrite } from '../../rewrites.js'
import { ARGS, asFile, CALL, FILE, PART } from './fields.js'

const REPLY = keys(
  'candidates usageMetadata modelVersion createTime promptFeedback modelStatus error',
)
const CANDIDATE = keys(
  'content finishReason safetyRatings logprobsResult groundingMetadata continuationToken',
)
const CONTENT = keys('parts')
const READ = new Set([...PART, 'text', 'functionCall', 'toolCall', 'executableCode', 'inlineData'])
const HOSTED = keys('args code language toolType')
const CODE = { key: 'code', isJson: false }

export class Candidates {
  readonly #streams: boolean
  /** By candidate: its text so far, and the thought that has not ended. */
  readonly #texts = new Map<number, Rewrite>()
  readonly #thoughts = new Map<number, object>()

  constructor(streams: boolean) {
    this.#streams = streams
  }

  read(reply: Json): Piece[] {
    const candidates = toList(reply.candidates).filter(isRecord)
    return [
      ...candidates.flatMap((candidate, at) =>
        this.#readCandidate(candidate, candidate.index ?? at),
      ),
      ...othersIn(reply, REPLY),
    ]
  }

  #readCandidate(candidate: Json, choice: number): Piece[] {
    const { content, groundingMetadata, citationMetadata } = candidate
    const texts = new Map<number, Rewrite>()
    const pieces = toList(content?.parts).flatMap((part, at) => {
      if (!isRecord(part)) return []
      if (part.thought) {
        if (this.#streams && !this.#thoughts.has(choice)) this.#thoughts.set(choice, {})
        return [
          ...proseAt(part, 'text', 'reasoning', this.#thoughts.get(choice)),
          ...readRest(part),
        ]
      }
      // A citation counts bytes of UTF-8, from the start of its part, and in a stream from the start of the reply.
      const text = (this.#streams && this.#texts.get(choice)) || new Rewrite(Buffer.byteLength)
      if (part.text) {
        this.#texts.set(choice, text)
        texts.set(at, text)
      }
      const said = textAt(part, 'text', { block: text, choice }).map(text.follow)
      return [...this.#endThought(choice), ...said, ...readRest(part)]
    })
    const ranges = [
      ...toList(groundingMetadata?.groundingSupports).map((support) => support?.segment),
      ...toList(citationMetadata?.citations ?? citationMetadata?.citationSources),
    ].filter(isRecord)
    return [
      ...pieces,
      ...(candidate.finishReason ? this.#endThought(choice) : []),
      ...othersIn(content, CONTENT),
      ...othersIn(groundingMetadata),
      ...othersIn(candidate, CANDIDATE),
      onLeaving((modified) => {
        if (!modified) return
        delete candidate.logprobsResult
        for (const range of ranges) {
          const text = texts.get(range.partIndex ?? 0) ?? this.#texts.get(choice)
          Object.assign(range, text?.move(range))
        }
      }),
    ]
  }

  #endThought(choice: number): Piece[] {
    const block = this.#thoughts.get(choice)
    this.#thoughts.delete(choice)
    return block ? [{ type: 'end', block }] : []
  }
}

function readRest(part: Json): Piece[] {
  const { functionCall: call, toolCall: run, executableCode: code, inlineData } = part
  const file = inlineData && findTextFile(asFile(inlineData))
  return [
    ...(call ? [callAt(call, ARGS, call.id ?? call.name, call.name), ...othersIn(call, CALL)] : []),
    ...(run ? [callAt(run, ARGS, run.id, run.toolType, true), ...othersIn(run, HOSTED)] : []),
    ...(code
      ? [callAt(code, CODE, code.id, 'code_execution', true), ...othersIn(code, HOSTED)]
      : []),
    ...(file ? [placedAt(file)] : []),
    ...othersIn(inlineData, FILE),
    ...othersIn(part, READ),
  ]
}
