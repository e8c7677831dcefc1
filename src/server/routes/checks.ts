import { context } from '@opentelemetry/api'
import { check } from '../../methods/check.js'
import { toVerdict } from '../../wire/verdict.js'
import { readBody } from '../body.js'
import { checksSchema, parseRequest } from '../requests.js'
import { prepare, type RouteHandler } from './route.js'

/** Runs rails on messages, and calls no model. */
export const checks: RouteHandler = async (served, service) => {
  const { json } = await readBody(served)
  const body = parseRequest(checksSchema, json)
  const { config, options } = await prepare(served, service, body, json)
  const types = body.guardrails?.rail_types ?? undefined
  const result = await context.with(served.context, () =>
    check(config.engine, { messages: body.messages, types }, options),
  )
  // After a block they would hold the text that must go nowhere.
  const messages = result.status === 'blocked' ? undefined : result.messages
  return served.reply({ ...toVerdict(result), content: result.content, messages })
}
