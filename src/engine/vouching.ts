/** What vouches for a call's target, beside the messages: the tool's definition, held turns, and a person's yes. */
import type { Context } from '@opentelemetry/api'
import type { Message } from '../content/messages.js'
import { getScope } from '../context/scope.js'
import { listSpellings, type Target } from '../detectors/targets.js'
import { digest } from '../util/digest.js'
import { isRecord, type Json } from '../util/json.js'
import type { Facts } from './facts.js'
import type { HeldTurns } from './held-turns.js'

export class Vouching {
  /** Gives the request's tools, in its protocol's own shape. */
  listTools: (() => Json) | undefined
  /** Set for a reply to messages that the model read with no masks. */
  asRead: readonly Message[] | undefined

  /** Each tool rail's index of the conversation, kept for the other calls of the same reply. */
  readonly readings = new Map<object, { messages: unknown; origins: unknown }>()
  readonly #facts: Facts
  readonly #context: Context
  readonly #turns: HeldTurns | undefined

  constructor(facts: Facts, ctx: Context, turns?: HeldTurns) {
    this.#facts = facts
    this.#context = ctx
    this.#turns = turns
  }

  has(tool: string, target: Target): boolean {
    const isApproved =
      target.kind === 'host' && this.isApproved(this.toGrants(tool, [target.value]))
    return isApproved || listSpellings(target).some((key) => this.#turns?.hasNamed(key))
  }

  /** The tool's own definition, as JSON. */
  define(tool: string): string {
    const open: Json[] = [this.listTools?.()]
    for (const each of open) {
      if (Array.isArray(each)) open.push(...each)
      else if (each?.name === tool) return JSON.stringify(each)
      else if (isRecord(each))
        open.push(
          each.function,
          each.custom,
          each.tools,
          each.functionDeclarations,
          each.function_declarations,
        )
    }
    return ''
  }

  /**
   * The keys under which a yes to these hosts is remembered. With no conversation ID there are none, so the yes holds
   * for one call.
   */
  toGrants(tool: string, hosts: readonly string[]): string[] {
    const { conversationId, userId } = getScope(this.#context)
    if (conversationId === undefined) return []
    return hosts.map((host) => digest(JSON.stringify([conversationId, userId, tool, host])))
  }

  isApproved(grants: readonly string[]): boolean {
    return grants.length > 0 && grants.every((grant) => this.#facts.get('approved', grant))
  }
}

export function approve(facts: Facts, grants: unknown): void {
  if (Array.isArray(grants) && grants.length > 0) facts.set('approved', grants, true)
}
