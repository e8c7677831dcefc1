/** Secrets that are known by the name beside them: in environment files, code, JSON, YAML, XML and command lines. */
import type { Find } from '../content/search.js'
import { findAll, textBefore } from './matches.js'
import { findDefault, isMadeOfWords, isPlaceholder, isScrambled } from './stand-ins.js'

const PASSWORD =
  /pass(?:wor[dt]|wd|phrase)?|pwd|(?<=_)pw|identified by|contraseña|senha|mot de passe|пароль|密码|パスワード|비밀번호/
const OTHER = /secret|token|key|credentials?|auth(?:orization)?|salt|pepper/
/** What may follow the last word of a name, to tell one such value from another. */
const VARIANT = /[_.-]?(?:value|string|base|b64|prod|production|staging|dev|live|old|new|\d{1,3})/
/** The first group is set for a password. The second has any further words, as in `API_KEY_OPENAI=`. */
const NAME = new RegExp(
  `(?:(${PASSWORD.source})|${OTHER.source})(?:${VARIANT.source}|((?:_(?!pass|pwd|${OTHER.source})[a-z\\d]{1,16}){1,2})(?==))?(?![\\w-])`,
  'gi',
)
/** Further words that make it the name of something about a secret. */
const ABOUT =
  /[a-z]|_(?:IDS?|NAME|FILE|PATH|DIR|UR[IL]|ARN|HASH|SHA\d*|DIGEST|FINGERPRINT|REGEX|PATTERN|CHARS|HEADER|PREFIX|ADDRESS|PUB(?:LIC)?)(?![A-Z])/
/** The ways from a name to its value. */
const JOINTS = [
  // name = value, "name": value, name: Type = value, env["NAME"] = value, env.NAME || value
  /["'`]?\]?(?::? (?:&?str|[Ss]tring)\??(?= ?=))?[ \t]{0,24}(?:=>|:{1,3}=|[.?]?=(?!=)|(?<=[A-Z])=(?==[^\s=])|[:：＝](?!:)|(?:\|\||\?\?)(?= ?["'`]))[ \t]{0,24}/,
  // YAML's block of text, a value on the next line, and Markdown's bold labels and tables
  /["']?: ?(?:[|>][+-]?\r?\n[ \t]{1,24}|\r?\n[ \t]{1,24}(?=["'][^\s"']{1,200}["'](?!:)))|(?::\*\*|\*\*:) |(?<=\| [\w ]{1,30}) {1,24}\| /,
  // <name>value, name="NAME" value=, and Kubernetes' lists of variables
  />\s{0,24}(?=[^\s<]{4,40}\s{0,24}<\/|[^\s<]{41})|["']?,?\s{1,24}["']?value["']?[:=] ?/,
  // set("NAME", "value") and setName("value")
  /(?<=\(["'][\w.-]{1,40})["'], ?(?=["'])|(?<=(?:set|with)\w{1,24})\((?=["'])/,
  // --name value, setenv NAME value, SQL, a .netrc file, and a sentence
  /(?<=(?:--|(?:ENV|#define|setx|setenv|configure set) )[\w-]{1,40}|requirepass|login \S{1,30}\s{1,8}password) (?!-)|(?<=PASSWORD|BY|by) (?=')| is:? /,
]
/** A value with no quotes is judged by its start, which keeps the work linear. */
const MAX_JUDGED = 128
/** One character of such a value. It ends at a quote, an escape or a tag. */
const BARE = /[^\s"'`\\<]|\\(?![\s"'`\\nrt]|u[\da-f]{4}|$)|<(?!\/|br\b|$)/.source
const REST = /[^\s"'`\\<;&]*/y
const VALUE = new RegExp(
  `(${JOINTS.map(({ source }) => source).join('|')})(?:[bur]?(?:""|'')?(["'\`])((?:(?!\\2)[^\\s\\\\]|\\\\[^\\snr]){4,4096}|(?:(?!\\2)[^\\n]){4,44})\\2|((?:${BARE}){4,${MAX_JUDGED}}))`,
  'y',
)
/** What stands before a password that only its place in a command or a call gives away. */
const PLACES = [
  /\s(?:-u ?|--(?:proxy-)?user[ =])["']?[\w.@+-]{0,64}:/,
  /\s-p(?<=\b(?:mysql\w*|mariadb) [^\n]{0,80})["']?/,
  /\s-p(?<=sshpass -p|(?: login|\bmongo\w*) [^\n]{0,80}) ["']?/,
  /\s-(?:a(?<=redis-cli [^\n]{0,80})|P(?<=sqlcmd [^\n]{0,80})|w(?<=ldap\w{3,6} [^\n]{0,80})) ["']?/,
  /(?:auth ?= ?|BasicAuth)\(["'][^\s"']{1,40}["'], ?["']/,
]
const COMMAND = new RegExp(
  `(?:${PLACES.map(({ source }) => source).join('|')})([^\\s"'\`\\\\]{4,256})`,
  'g',
)

/** Before `key`: the words that make it a secret. Others, such as the key of a cache or a row, are none. */
const SECRET_KEY =
  /(?:api|secret|private|access|auth|sign(?:ing)?|encrypt(?:ion)?|master|license|app(?:lication)?|client|consumer|account|service|subscription|admin|session|hmac|aes|jwt|write|deploy|role|functions)[_ .-]?$/i
/** Before `token` or `key`: what an agent needs in order to go on, or what is published. */
const NOT_SECRET =
  /(?:page|pag(?:ing|ination)|next|prev|continuation|cursor|sync|resume|delta|change|request|idempotency|cancel\w*|pub(?:lic|lishable)?|site|cache|partition|sort|row|primary|foreign|object|s3|gpg|host|[cx]srf|authenticity)[_ .-]?$/i
/** Words that a document or a default has in a password's place. */
const NO_PASSWORD =
  /^(?:(?:my|the|a|some|new|old|test|db)?[_-]?(?:pass(?:word|wd|phrase)?|secret|pwd)(?:[_-]?here)?|(?:wrong|bad|invalid|incorrect|fake|dummy|mock)[_-]?(?:pass(?:word)?|secret|pwd)\d{0,4}|change[_-]?(?:me|it|this)|replace[_-]?me|example|sample|hidden|passed|redacted|required|optional|undefined|string|false|true|null|none|token|test|todo)$/i
/** A path, an address, the address of a secret in a store or of an object in memory, or a range of versions. */
const LOCATION =
  /^(?:~|\.{0,2})\/[\w.-]+\/[\w./-]*$|^\.{1,2}\/|^[a-z]{2,12}:\/\/|^(?:arn|vault):|^0x[\da-f]{40}$|^(?:[a-z]\w*\.){2,}[\w$]+@[\da-f]{1,8}$|^(?:[~^]|[<>]=?)?\d+\.\d+\.[\dx]+(?:-[a-z]+[.\d]*)?$/i
/** With no quotes around it: a call, a member, an operator or a type. */
const CODE =
  /^[!(&*@#]*[A-Za-z_$][\w$]*(?:(?:\??\.#?|->|::)[A-Za-z_$][\w$]*)*(?:[([<].*|(?:\??\.#?|->|::)[A-Za-z_$][\w$]*(?:[!?|&=:+,;)}].*)?|[,;)}|?].*)$|^[([{!/-]/

export const findNamedSecrets: Find = (text, onMatch) => {
  let done = 0
  for (const { index, 0: word, 1: isPassword, 2: more } of findAll(text, NAME)) {
    if (index < done || (more && ABOUT.test(more))) continue
    VALUE.lastIndex = index + word.length
    const found = VALUE.exec(text)
    if (!found) continue
    const { 1: joint = '', 2: quote, 3: quoted, 4: bare = '' } = found
    const before = textBefore(text, index)
    // In `${NAME:-default}`, check the default. The variable may be the one with this name, or may be given as its
    // value.
    const opened = /\$\{\w*$/.exec(before)?.[0].length
    const fallback = findDefault(
      text,
      opened ? index - opened : VALUE.lastIndex - (quoted ?? bare).length - (quote?.length ?? 0),
    )
    if (fallback) {
      const setting = `${before.slice(before.search(/\w*$/))}${word}=`.toUpperCase()
      findNamedSecrets(setting + text.slice(...fallback), (label) => onMatch(label, ...fallback))
      done = fallback[1]
      continue
    }
    const isSetting = isSettingName(before, word, joint)
    // Minified code looks scrambled too, and has no space after a colon.
    const isGenerated =
      Boolean(isPassword && (quote || isSetting || joint === ': ')) && isScrambled(quoted ?? bare)
    const value = quoted ?? cutBare(bare, before, isSetting, isGenerated)
    const start = VALUE.lastIndex - (quoted ?? bare).length - (quote?.length ?? 0)
    REST.lastIndex = start + value.length
    const end =
      !quote && value.length >= MAX_JUDGED - 3 && REST.test(text)
        ? REST.lastIndex
        : start + value.length
    if (!quote && value.length >= MAX_JUDGED / 2) done = end
    const isCertain = isGenerated && isScrambled(value)
    const isComparison = joint === '=' && bare.startsWith('=')
    if (!isCertain && (isComparison || isPlaceholder(quoted ?? bare) || LOCATION.test(value)))
      continue
    if (more && !isKeyValue(value, true)) continue
    const isSecret = isPassword
      ? namesPassword(before, word) &&
        (isCertain ||
          (!isProse(before, word, joint, value, text.slice(end, end + 3)) &&
            !isNamesake(before, value) &&
            isPasswordValue(value, { isSetting, bare, joint, word })))
      : namesKey(before, word, isSetting) && isKeyValue(value, isSetting || !bare)
    const label = isPassword ? 'password' : 'api_key'
    if (isSecret) onMatch(label, start, (done = end))
  }
  for (const { index, 0: found, 1: value = '' } of / -|uth/.test(text)
    ? findAll(text, COMMAND)
    : []) {
    const [start, end] = [index + found.length - value.length, index + found.length]
    // Other commands take a user and a group in the same way.
    const isGroup =
      /^(?:[a-z]+|\d+);?$/.test(value) &&
      !/curl|mysql|login|sshpass|mongo|redis/.test(textBefore(text, start))
    if (!isGroup && !value.startsWith('//') && !isPlaceholder(value) && !NO_PASSWORD.test(value))
      onMatch('password', start, end)
  }
}

/** Whether the name is an environment variable, a flag or a part of a connection string. Its value is then a literal, also with no quotes. */
function isSettingName(before: string, word: string, joint: string): boolean {
  if (joint !== '=' && joint !== ' ') return false
  return word === word.toUpperCase() || /(?:^|\s)--[\w-]*$|\w=[^\s;&]*[;&]$|\w\?$/.test(before)
}

/** Without what ends it: the next setting of a connection string or a URL, or punctuation. */
function cutBare(value: string, before: string, isSetting: boolean, isGenerated: boolean): string {
  const follows = /([;&?])[\w.-]*$/.exec(before)?.[1]
  const separator = follows && (follows === ';' ? /;/ : /[&)#]/)
  const next =
    isSetting || isGenerated ? /[;&](?=[A-Za-z_]{4,}=)/ : /[;&,](?=[A-Za-z_$][\w$.]*[=:])|};/
  const [own = ''] = value.split(separator || next, 1)
  return own.replace(isSetting ? /[;,]$/ : /[.;,)}\]]{1,3}$/, '')
}

/** Short forms also end other words, as in `bypass`, and `PWD` alone is a folder. */
function namesPassword(before: string, word: string): boolean {
  if (!/^(?:pass(?![wp])|pw)/i.test(word) || before.endsWith('require')) return true
  return /[_.-]$/.test(before) || /^P[a-z]/.test(word) || !/[A-Za-z]$/.test(before)
}

/**
 * Whether the match is a sentence about a password, in which a plain word follows. `pass` alone is a test's verdict or
 * a verb, unless a user is named beside it.
 */
function isProse(
  before: string,
  word: string,
  joint: string,
  value: string,
  after: string,
): boolean {
  const isWord = /^[a-z]+$/.test(value) && isMadeOfWords(value)
  if (isWord && (joint === ' is ' || (joint === ' ' && /^ [a-z]{2}/.test(after)))) return true
  if (!/^pass$/i.test(word) || !/^:\s/.test(joint) || /[\w.-]$|user|login|mail|name/i.test(before))
    return false
  return (
    word === 'PASS' ||
    /[a-z] $/i.test(before) ||
    /^[\d.:]+(?:m?s|%)?$/.test(value.replace(/^\d+$/, ''))
  )
}

/** A product's default password is the product's name, as in `POSTGRES_PASSWORD=postgres`. */
function isNamesake(before: string, value: string): boolean {
  return before
    .toLowerCase()
    .split(/[^a-z]/)
    .slice(-3)
    .includes(value)
}

function namesKey(before: string, word: string, isSetting: boolean): boolean {
  if (NOT_SECRET.test(before) && !/^secret/i.test(word)) return false
  if (!/^key/i.test(word)) return true
  return SECRET_KEY.test(before) || ((isSetting || word === 'KEY') && before.endsWith('_'))
}

interface Written {
  /** The last word of the name, and what leads from it to the value. */
  readonly word: string
  readonly joint: string
  /** If the value has no quotes: all up to the next space. */
  readonly bare: string
  readonly isSetting: boolean
}

function isPasswordValue(value: string, { isSetting, bare, joint, word }: Written): boolean {
  if (value.length < 6 || NO_PASSWORD.test(value) || /^[A-Z]+(?:_[A-Z]+)+$|^0x\w{1,8}$/.test(value))
    return false
  // A count, as in `pass: 100/100`, or a description, as in `is 8-character`.
  if (/^\d+\/\d+$|^\d{1,3}-[a-z]+$/.test(value)) return false
  if (isSetting)
    return (
      !(/ /.test(value) && /password/i.test(value)) &&
      !(/^[\w.]+[([]/.test(bare) && looksLikeCode(bare))
    )
  // A label, a message or a translation has the same name.
  if (/[^!-~]/.test(value) && !/^\S*\d\S*$/.test(value)) return false
  if (bare && CODE.test(bare) && looksLikeCode(bare)) return false
  const hasWords = isMadeOfWords(value)
  // With no quotes it may be a variable, which is then named for what it holds.
  if (bare && hasWords && (/pass|pwd/i.test(value) || joint.includes('= ')))
    return /[@#%^~]/.test(value)
  if (/^[a-z]+$/.test(value) && (hasWords || !bare))
    return !bare || (word === 'PASSWORD' && bare === value)
  return (
    /\d|[!@#$%^&*+=~]./.test(value) ||
    (!hasWords && value.length >= (/[a-z][A-Z]/.test(value) ? 8 : 12))
  )
}

/** A random password can have a dot or a bracket where code would. */
function looksLikeCode(value: string): boolean {
  const names = value.match(/[A-Za-z_]\w*/g) ?? []
  return (
    value.length < 12 ||
    /\(\)?[;,]?$|\.pass|\.pwd?[,;)]?$/i.test(value) ||
    isMadeOfWords(names.filter(({ length }) => length > 2).join('.'))
  )
}

/** A key is long and random. */
function isKeyValue(value: string, isLiteral: boolean): boolean {
  if (value.length < 14 || !(isLiteral ? /^[!-~]+$/ : /^[\w+/=.~:|$@!#%^&*-]+$/).test(value))
    return false
  // A variable, a type or a constant is named for what it holds.
  if (/token|key|secret|credential/i.test(value) && !/\d.*[A-Za-z].*\d|\d{4}/.test(value))
    return false
  return (
    !isMadeOfWords(value) &&
    !(/[([{]/.test(value) && looksLikeCode(value)) &&
    new Set(value).size > 5
  )
}
