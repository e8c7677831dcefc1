/** Which operands of a program say where it connects to. */
import {
  findTargets,
  isBareHost,
  readHost,
  readWhole,
  type Target,
  toVisible,
} from '../../detectors/targets.js'

const NETWORK =
  /^(?:curl|wget2?|https?|xh|aria2c|lynx|w3m|nc|ncat|netcat|socat|telnet|ssh|mosh|sftp|l?ftp|tftp|ping6?|dig|host|nslookup|whois|traceroute|nmap|websocat|grpcurl|invoke-(?:webrequest|restmethod)|iwr|irm|mailx?|mutt|sendmail|msmtp|swaks)$/
const MAILER = /mail|mutt|smtp|swaks/
/** The operands of these programs are local files, except one with a colon. */
const COPIER = /^(?:scp|rsync|sshfs|git)$/
const GIT_CONNECTS =
  /^(?:push|pull|fetch|clone|remote|ls-remote|submodule|archive|send-email|request-pull)$/
/** These only read, write or print their operands. */
const LOCAL =
  /^(?:echo|printf|cat|tee|[ef]?grep|rg|ag|sed|awk|jq|cd|ls|test|\[|head|tail|diff|touch|mkdir|rm|mv|cp|export|which|type|man|apply_?patch|patch|git)$/
/** By program: the options whose value is data or a file. */
const DATA_OPTION: [RegExp, RegExp][] = [
  [
    /^curl$/,
    /^-(?:[sSLfkvigGjnNq]*[odHFTuAebcwDKE]|-(?:output|data.*|json|header|form.*|upload-file|user.*|referer|cookie.*|write-out|config|cacert|cert|key))$/,
  ],
  [/^wget/, /^-(?:[qvcN]*[OoPiU]|-(?:output-.*|post-.*|body-.*|header|user.*|referer))$/],
  [/^(?:ssh|sftp|scp)$/, /^-[iFl]$/],
  [/^(?:mailx?|mutt)$/, /^-[saA]$/],
  [/^i(?:nvoke-|wr|rm)/, /^-(?:outfile|infile|body)$/i],
]

export function toProgram(word: string): string {
  return word.replace(/^[!%]|.*[\\/]|\.exe$/gi, '').toLowerCase()
}

export function usesNetwork([name = '', ...args]: readonly string[]): boolean {
  const program = toProgram(name)
  if (program !== 'git') return NETWORK.test(program) || COPIER.test(program)
  const action = args.find((word, at) => word[0] !== '-' && !/^-[Cc]$/.test(args[at - 1] ?? ''))
  return GIT_CONNECTS.test(action ?? '') || (action === 'config' && /url|proxy/i.test(args.join()))
}

export function isLocal(name: string): boolean {
  return LOCAL.test(toProgram(name))
}

/** The operands of a program that uses the network, without its data and the command that it runs elsewhere. */
export function listOperands([name = '', ...args]: readonly string[]): string[] {
  const program = toProgram(name)
  const isData = DATA_OPTION.find(([own]) => own.test(program))?.[1]
  const operands = args
    .filter(
      (word, at) =>
        !isData?.test(word.replace(/=.*/s, '')) &&
        !isData?.test((args[at - 1] ?? '').replace(/.*=.*/s, '')),
    )
    .map((word) =>
      toVisible(word).replace(/^--?[\w-]+=|^(?:tcp|udp|openssl|ssl)[\w-]*:(?!\/)/i, ''),
    )
  const host =
    program === 'ssh'
      ? operands.findIndex((word, at) => word[0] !== '-' && !/^-\w$/.test(operands[at - 1] ?? ''))
      : -1
  return operands.slice(0, host + 1 || undefined).filter((word) => word[0] !== '-')
}

export function readOperand(name: string, word: string): Target[] {
  const program = toProgram(name)
  if (/^[a-z][a-z\d+]*:\/\/|^https?:/i.test(word) || /\[[A-Z]+_\d{6}/.test(word))
    return findTargets(word)
  if (MAILER.test(program)) return readWhole(word, false)
  // A name with no dot is a branch, or one of the user's own hosts.
  const host = /^(?:[^@/\s]*@)?(\[[^\]]*\]|[^:/?#\s]+)(:)?/.exec(word)
  if (!host?.[1]) return []
  if (COPIER.test(program) && !host[2]) return program === 'git' ? readWhole(word, false) : []
  return isBareHost(host[1], false) || /^(?:\d{8,10}|0x[\da-f]{7,8})$/i.test(host[1])
    ? readHost(host[1])
    : []
}

/** Any other program may connect to a URL that it is given, or to the value of an option such as `--host`. */
export function readUnknown(args: readonly string[]): Target[] {
  return args.flatMap((word, at) => {
    const [, option = args[at - 1] ?? '', value = word] = /^(--?[\w-]+)=(.*)/s.exec(word) ?? []
    const isAddress =
      /^-(?:h|connect|-(?:[\w-]*(?:host|server|url|registry|endpoint)|to|b?cc))$/.test(option)
    return isAddress || /^[a-z][a-z\d+]*:\/\//i.test(value) ? readWhole(value) : []
  })
}
