/** Secrets by their formats. Randomness alone would also flag hashes, IDs and encoded data. */
import type { Find } from '../content/search.js'
import { findOpenRun, MAX_OPEN } from './patterns.js'

const API_KEYS = {
  'OpenAI, Anthropic, OpenRouter, DeepSeek': /sk-[\w-]{20,}/,
  AWS: /(?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{16}\b|ABSK[A-Za-z\d+/]{60,}=*/,
  Google: /AIza[\w-]{35}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{24,}/,
  GitHub: /gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{40,}/,
  GitLab: /gl(?:pat|rt|dt|ptt|oas|cbt)-[\w.-]{19,}\w/,
  Slack:
    /xox[abeoprs]-\d[\w-]{15,}|xapp-\d-[\w-]{20,}|hooks\.slack\.com\/services\/T\w{6,12}\/B\w{6,12}\/\w{20,}/,
  Stripe: /[sr]k_(?:live|test|prod)_[A-Za-z\d]{16,}|whsec_[A-Za-z\d+/]{24,}/,
  'Hugging Face, Groq, Replicate': /hf_[A-Za-z\d]{30,}|gsk_[A-Za-z\d]{40,}|r8_[A-Za-z\d]{30,}/,
  'xAI, Perplexity, NVIDIA, LangSmith, Pinecone':
    /(?:xai|pplx)-[A-Za-z\d]{40,}|nvapi-[\w-]{50,}|lsv2_(?:pt|sk)_\w{32,}|pcsk_\w{50,}/,
  'npm, PyPI, Docker': /npm_[A-Za-z\d]{36}|pypi-AgE[\w-]{50,}|dckr_pat_[\w-]{24,}/,
  'SendGrid, Twilio, Mailgun, Mailchimp':
    /SG\.[\w-]{20,24}\.[\w-]{39,}|SK[\da-f]{32}\b|key-[\da-f]{32}\b|[\da-f]{32}-us\d\d?\b/,
  'Shopify, Square, DigitalOcean, Databricks':
    /shp(?:at|ca|pa|ss)_[\da-fA-F]{32}|sq0(?:atp|csp)-[\w-]{22,}|do[opr]_v1_[\da-f]{64}|dapi[\da-f]{32}/,
  'Linear, Notion, Postman, Atlassian, Figma':
    /lin_api_\w{40}|ntn_\w{40,}|PMAK-[\da-f]{24}-[\da-f]{34}|ATATT3[\w=-]{100,}|figd_[\w-]{38,}/,
  'Vault, Doppler, Grafana, Sentry, Supabase':
    /hv[sb]\.[\w-]{24,}|dp\.(?:pt|st|sa)\.[\w.]{39,}\w|gl(?:sa|c)_[\w+/=]{32,}|sntry[su]_[\w+/=]{40,}|sbp_[\da-f]{40}|sb_secret_[\w-]{20,}/,
  Telegram: /\d{8,10}:AA[\w-]{33}/,
}

const KEY_START = '-----BEGIN [A-Z\\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----'
const KEY_END = '-----END [A-Z\\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----'
/** Line ends may be escaped, and lines may be indented or quoted. */
const GAP = '(?:[\\s>]|\\\\[nr]){1,40}'
const HEADER = '[\\w-]{1,20}: [^\\n\\\\]{0,100}'

/** The first group of each, if it has one, is the secret. */
const FORMATS: [label: string, format: RegExp][] = [
  [
    'api_key',
    new RegExp(
      `(?<![A-Za-z\\d])(?:${Object.values(API_KEYS)
        .map(({ source }) => source)
        .join('|')})`,
      'dg',
    ),
  ],
  [
    'api_key',
    /(?:aws_?secret(?:_?access)?_?key|secret_?access_?key)["']?\s{0,3}[:=]\s{0,3}["']?([a-z\d+/]{40})(?![a-z\d+/])/dgi,
  ],
  ['api_key', /(?:AccountKey|SharedAccessKey)=([A-Za-z\d+/]{40,}={0,2})/dg],
  [
    'jwt',
    /(?<![\w-])ey[AJ][\w-]{8,}\.ey[AJ][\w-]{2,}\.[\w-]*|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}/dg,
  ],
  // A key that was cut short has no last line.
  [
    'private_key',
    new RegExp(
      `${KEY_START}(?:(?:(?!-----)[^]){20,${MAX_OPEN}}${KEY_END}|(?:${GAP}${HEADER}){0,4}(?:(?:${GAP})?[A-Za-z\\d+/=]{20,4096}){1,400})`,
      'dg',
    ),
  ],
  ['bearer_token', /\bbearer {1,3}((?=[\w.~+/-]{0,200}\d)[\w.~+/-]{15,}[\w+/]=*)/dgi],
  [
    'bearer_token',
    /\bauthorization["']?\s{0,3}[:=]\s{0,3}["']?(?:basic|bearer|token) {1,3}([\w.~+/-]{11,}[\w+/]=*)/dgi,
  ],
  ['password', /:\/\/[^\s:/@"'?#]{0,128}:([^\s/"]{1,256})@(?=[\w[])/dg],
]

/** What a document has in a secret's place. */
const PLACEHOLDER =
  /^(?:\$\{.*\}|\$[A-Z_]+|<.*>|\{.*\}|\[.*\]|%s|\*+|\.\.\.|[A-Z]+(?:_[A-Z]+)+)$|^[\w-]{0,12}(?:x{16}|X{16})|[Yy]our[_-][a-zA-Z]{3}|YOUR[_-]/
const OPEN_KEY = new RegExp(`^${KEY_START}(?:(?:${GAP}${HEADER}){0,4}[\\w\\s>+/=\\\\-]*)$`)

export const findSecrets: Find = (text, onMatch) => {
  for (const [label, format] of FORMATS) {
    for (const found of text.matchAll(format)) {
      const [start, end] = found.indices?.[1] ?? [found.index, found.index + found[0].length]
      if (!isPlaceholder(label, text.slice(start, end))) onMatch(label, start, end)
    }
  }
}

function isPlaceholder(label: string, value: string): boolean {
  if (label === 'private_key') return !/[A-Za-z\d+/]{20}/.test(value)
  // Words joined by dashes can begin in the same way.
  if (
    value.startsWith('sk-') &&
    !/[A-Za-z\d]{20}/.test(value) &&
    !(/\d/.test(value) && /[A-Z]/.test(value))
  )
    return true
  return PLACEHOLDER.test(value)
}

/** Where a secret may have begun that has not ended yet. */
export function findOpenSecret(text: string): number {
  const start = text.lastIndexOf('-----BEGIN ')
  const rest = start === -1 ? '' : text.slice(start)
  const isOpen = rest.length < MAX_OPEN && OPEN_KEY.test(rest) && !/-----END [^-]*-----/.test(rest)
  return isOpen ? start : findOpenRun(text)
}
