/** The model protocol's types, by way of `ai`, so that its provider package need not be a peer. */
import type { LanguageModelMiddleware } from 'ai'

type WrapGenerate = NonNullable<LanguageModelMiddleware['wrapGenerate']>
type WrapStream = NonNullable<LanguageModelMiddleware['wrapStream']>

export type LanguageModel = Parameters<WrapGenerate>[0]['model']
export type Params = Parameters<WrapGenerate>[0]['params']
export type SdkPrompt = Params['prompt']
export type Generated = Awaited<ReturnType<WrapGenerate>>
export type Content = Generated['content'][number]
export type Streamed = Awaited<ReturnType<WrapStream>>
export type StreamPart = Streamed['stream'] extends ReadableStream<infer Part> ? Part : never
