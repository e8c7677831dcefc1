/** Google's Gemini, on its own API and on Vertex. The model, and whether it streams, are in the path. */
import { readGeminiReply } from '../../../outcomes/gemini.js'
import { toList } from '../../../util/json.js'
import type { Protocol, Route } from '../../protocol.js'
import { readUpdate } from '../../requests.js'
import { arrayStream } from './array-stream.js'
import { Candidates } from './candidates.js'
import { joinAnswers } from './continuation.js'
import { fieldIn } from './fields.js'
import { nameCache, readEmbeddings, readGeminiRequest } from './request.js'
import { GeminiStream, toRefusedReply } from './stream.js'

const STATUSES: Record<number, string> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
}
const STREAMS = /:streamGenerateContent\/*$/i
const PROJECT = '/projects/[^/]+/locations/[^/]+'

/** `owner` is the pattern of what stands before a model's name, and `place` of what stands before any other route. */
function listRoutes(owner: string, place: string): Route[] {
  const at = (path: string) => ({ method: /POST/, path: new RegExp(`${path}$`, 'i') })
  const model = `${owner}/[^/:]+`
  return [
    {
      ...at(`${model}:(?:generateContent|streamGenerateContent)`),
      holds: 'generation',
      readRequest: readGeminiRequest,
    },
    {
      ...at(`${model}:(?:countTokens|computeTokens)`),
      holds: 'prompt',
      readRequest: readGeminiRequest,
    },
    {
      ...at(`${place}/cachedContents`),
      nameStored: (reply) => nameCache(reply?.name),
      holds: 'prompt',
      readRequest: readGeminiRequest,
    },
    {
      ...at(`${place}/cachedContents/[^/:]+`),
      method: /PATCH/,
      holds: 'prompt',
      readRequest: readUpdate,
    },
    {
      ...at(`${model}:(?:embedContent|batchEmbedContents)`),
      holds: 'prompt',
      readRequest: readEmbeddings,
    },
    {
      ...at(`${owner}/[^/:]*embedding[^/:]*:predict`),
      holds: 'prompt',
      readRequest: readEmbeddings,
    },
  ]
}

export const gemini: Protocol = {
  provider: 'gcp.gemini',
  keyHeader: 'x-goog-api-key',
  routes: listRoutes('/(?:models|tunedModels)', ''),
  fetchesText: /\/v1(?:alpha|beta)\/batches\b|\/interactions\b|:download$/,
  isClient: (headers) => headers.has('x-goog-api-key') || headers.has('x-goog-api-client'),
  // Google's client for Python fails on a comment.
  keepAlive: '\n\n',
  describe: ({ pathname, searchParams }) => ({
    model: /\/([^/:]+):\w+\/*$/.exec(pathname)?.[1],
    streams: STREAMS.test(pathname),
    framing:
      STREAMS.test(pathname) && (searchParams.get('alt') ?? searchParams.get('$alt')) !== 'sse'
        ? arrayStream
        : undefined,
  }),
  joinAnswers,
  readReply: (body) => new Candidates(false).read(body),
  readStream: (request) => new GeminiStream(request),
  readHostedChecks: (data) => readGeminiReply(data),
  refuse: toRefusedReply,

  findUnchecked(body) {
    const modalities = fieldIn(fieldIn(body, 'generationConfig'), 'responseModalities')
    if (/audio/i.test(String(modalities))) return 'audio output'
    const calling = fieldIn(fieldIn(body, 'toolConfig'), 'functionCallingConfig')
    return fieldIn(calling, 'streamFunctionCallArguments')
      ? 'streamFunctionCallArguments'
      : undefined
  },

  describeReply({ responseId, modelVersion, candidates, usageMetadata: usage }) {
    return {
      id: responseId,
      model: modelVersion,
      finishReason: toList(candidates)[0]?.finishReason,
      usage: usage?.totalTokenCount && {
        inputTokens: (usage.promptTokenCount ?? 0) + (usage.toolUsePromptTokenCount ?? 0),
        outputTokens: (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0),
        totalTokens: usage.totalTokenCount,
      },
    }
  },

  toError({ status: code, code: reason, message, details }) {
    const status = STATUSES[code] ?? (code < 500 ? 'INVALID_ARGUMENT' : 'INTERNAL')
    const body = { error: { code, message, status, reason, ...details } }
    return { body, event: { data: body } }
  },
}

export const vertex: Protocol = {
  ...gemini,
  provider: 'gcp.vertex_ai',
  routes: listRoutes(`(?:${PROJECT}/endpoints|(?:${PROJECT})?/publishers/[^/]+/models)`, PROJECT),
  readHostedChecks: (data) => readGeminiReply(data, 'gcp.vertex_ai'),
}
