/** What railtrace observes and records in this process, and who has said so. */
import type { InstrumentationConfig } from '@opentelemetry/instrumentation'
import { z } from 'zod'
import { addCopy, LIBRARIES, LIBRARY_NAMES, syncPatches } from './patches/libraries.js'
import { currentInstruments } from './telemetry/metrics.js'
import {
  captureContentFromEnv,
  listFromEnv,
  publishSettings,
  type Settings,
  spanNamesFromEnv,
} from './telemetry/settings.js'
import { shared } from './util/shared.js'
import { aFunction } from './util/validate.js'
import type { Redact } from './verdict/evidence.js'

/** The options of `RailsInstrumentation`. */
export interface RailsInstrumentationConfig extends InstrumentationConfig {
  /** Records checked text. Default: `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT`, else off. */
  captureContent?: boolean | undefined
  /** `verdict` ends a span's name with any verdict that is no plain allow. Default: `RAILTRACE_SPAN_NAMES`, else `plain`. */
  spanNames?: 'plain' | 'verdict' | undefined
  /** Changes or drops an evidence value before it is recorded. */
  redact?: Redact | undefined
  /**
   * `false` leaves a library alone. In a bundle, where its loading cannot be seen, give its module.
   * Default: all but those in `RAILTRACE_DISABLED_LIBRARIES`.
   */
  libraries?:
    | {
        [Name in
          | 'openai'
          | '@anthropic-ai/sdk'
          | '@aws-sdk/client-bedrock-runtime'
          | '@google/genai'
          | 'ai'
          | '@mastra/core'
          | '@openai/guardrails'
          | '@openai/agents'
          | 'langchain']?: boolean | object | undefined
      }
    | undefined
  /** Keys of an agents guardrail's `outputInfo` to record although they hold text. Default: `RAILTRACE_OUTPUT_INFO_KEYS`. */
  outputInfoKeys?: readonly string[] | undefined
}

/** @internal */
export const configShape = {
  captureContent: z.boolean().optional(),
  spanNames: z.enum(['plain', 'verdict']).optional(),
  redact: aFunction().optional(),
  libraries: z
    .partialRecord(
      z.enum(LIBRARY_NAMES),
      z.custom(
        (value) => ['boolean', 'object', 'undefined'].includes(typeof value),
        'expected a boolean or the module',
      ),
    )
    .optional(),
  outputInfoKeys: z.array(z.string()).optional(),
}

/** The instrumentation, or the call of `startTelemetry`, that came last. Only its configuration applies. */
export const inCharge = shared<{ owner?: object }>('configuration', () => ({}))

/** With no tracer or meter, spans and metrics go to the global providers. */
export function applyConfig(
  config: RailsInstrumentationConfig,
  state: Pick<Settings, 'enabled' | 'tracer' | 'meter'>,
): void {
  const {
    captureContent = captureContentFromEnv(),
    outputInfoKeys = listFromEnv('RAILTRACE_OUTPUT_INFO_KEYS'),
    spanNames = spanNamesFromEnv(),
    redact,
  } = config
  const libraries: Record<string, unknown> = config.libraries ?? {}
  const disabled = listFromEnv('RAILTRACE_DISABLED_LIBRARIES').map((name) => name.toLowerCase())
  publishSettings({ ...state, captureContent, spanNames, outputInfoKeys, redact })
  // So that the series of the rails that exist start now, and not with their first verdict.
  currentInstruments()
  syncPatches(
    (library) => state.enabled && Boolean(libraries[library] ?? !disabled.includes(library)),
  )
}

export function addGivenLibraries({ libraries }: RailsInstrumentationConfig): void {
  for (const library of LIBRARIES) {
    const given = libraries?.[library.name]
    if (typeof given === 'object') addCopy(library, given)
  }
}
