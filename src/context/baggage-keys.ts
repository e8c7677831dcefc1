/** The names of the two IDs, in baggage and on spans. */
export const CONVERSATION_ID_KEY = 'gen_ai.conversation.id'
export const ROUND_TRIP_ID_KEY = 'guardrails.roundtrip.id'

/** A `baggage` header without the two IDs. */
export function removeIds(header: string): string {
  const isId = (entry: string) =>
    [CONVERSATION_ID_KEY, ROUND_TRIP_ID_KEY].includes(entry.split('=')[0]?.trim() as never)
  return header
    .split(',')
    .filter((entry) => !isId(entry))
    .join(',')
}
