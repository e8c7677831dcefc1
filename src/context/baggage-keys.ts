/** The names of the two IDs, in baggage and on spans. */
export const CONVERSATION_ID_KEY = 'gen_ai.conversation.id'
export const ROUND_TRIP_ID_KEY = 'guardrails.roundtrip.id'
