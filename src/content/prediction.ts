import { isRecord } from '../util/json.js'
import { mapProse, readProse, rewriteTexts } from './prose.js'

type Params = Readonly<Record<string, unknown>>

/** A request's `prediction` is text for the model that stands outside its messages. */
export function readPrediction({ prediction }: Params): string[] {
  const text = isRecord(prediction) && readProse(prediction)
  return text ? [text] : []
}

/** A copy of `params` whose prediction reads as the first of `texts`. */
export function withPrediction(params: Params, [text]: readonly string[]): Params {
  if (text === undefined) return params
  return { ...params, prediction: rewriteTexts((map) => mapProse(params.prediction, map), text) }
}
