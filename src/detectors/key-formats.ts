/** The keys and tokens that have a form of their own, by who issues them. */
export const KEY_FORMATS = {
  'OpenAI, Anthropic, OpenRouter, DeepSeek, Langfuse': /sk-[\w-]{20,}/,
  AWS: /(?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{16}\b|ABSK[A-Za-z\d+/]{60,}=*|bedrock-api-key-[A-Za-z\d+/]{28,}=*/,
  'Azure services': /[A-Za-z\d]{52}JQQJ9[A-Za-z\d]{19,}=*/,
  'Microsoft Entra': /[\w.~-]{3}\dQ~[\w.~-]{30,33}[\w~-]/,
  Google: /AIza[\w-]{35}|AQ\.[\w-]{40,}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{24,}/,
  GitHub: /ghs_\d{1,12}_ey[\w.-]{30,}[\w-]|gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{40,}/,
  GitLab:
    /gl(?:pat|rtr?|dt|ptt|oas|cbt|ft|imt|agent|soat|ffct|wt)-[\w.-]{19,}[\w-]|GR1348941[\w-]{20,}/,
  Slack: /xox[abceoprs]-\d[\w-]{15,}|xoxd-[\w%+/]{40,}=*|xapp-\d-[\w-]{20,}/,
  'Webhooks of Slack, Discord and Teams':
    /hooks\.slack\.com\/(?:services|triggers|workflows)\/[\w+/]{40,}|discord(?:app)?\.com\/api\/webhooks\/\d{17,20}\/[\w-]{60,}|webhook\.office\.com\/webhookb2\/[\w@/-]{100,}/,
  'Discord, Telegram, Meta':
    /[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,40}(?![\w-])|\d{8,10}:AA[\w-]{33}|EAA[A-Z][A-Za-z\d]{100,}(?![\w+/=])/,
  'Stripe, Square, Shopify':
    /[sr]k_(?:live|test|prod)_[A-Za-z\d]{16,}|whsec_[A-Za-z\d+/]{24,}|sq0(?:atp|csp)-[\w-]{22,}|EAAA[\w-]{60}(?![\w+/=-])|shp(?:at|ca|pa|ss)_[\da-fA-F]{32}/,
  'Hugging Face, Groq, Replicate': /(?:hf|api_org|r8)_[A-Za-z\d]{30,}|gsk_[A-Za-z\d]{40,}/,
  'xAI, Perplexity, NVIDIA, LangSmith, Pinecone, Tavily':
    /(?:xai|pplx)-[A-Za-z\d]{40,}|nvapi-[\w-]{50,}|lsv2_(?:pt|sk)_\w{32,}|pcsk_\w{50,}|tvly-[\w-]{30,}/,
  'npm, PyPI, Docker, RubyGems, Artifactory':
    /npm_[A-Za-z\d]{36}|pypi-AgE[\w-]{50,}|dckr_[op]at_[\w-]{24,}|rubygems_[\da-f]{48}|AKCp[A-Za-z\d]{69}|cmVmd[A-Za-z\d]{59}(?![\w+/=])/,
  'SendGrid, Twilio, Mailgun, Mailchimp, Brevo':
    /SG\.[\w-]{20,24}\.[\w-]{39,}|SK[\da-f]{32}\b|key-[\da-f]{32}\b|[\da-f]{32}-us\d\d?\b|xkeysib-[\da-f]{64}-\w{16}/,
  'DigitalOcean, Heroku, Fly.io, Alibaba Cloud, OpenShift':
    /do[opr]_v1_[\da-f]{64}|HRKU-[\w-]{36,}|fo1_[\w-]{43}|fm(?:1[ar]|2)_[\w+/-]{100,}=*|LTAI[A-Za-z\d]{20}\b|sha256~[\w-]{43}/,
  'Terraform, Pulumi, Vault, Doppler':
    /[A-Za-z\d]{14}\.atlasv1\.[\w=-]{60,}|pul-[\da-f]{40}|hv[sb]\.[\w-]{24,}|dp\.(?:pt|st|sa)\.[\w.]{39,}\w/,
  'Databricks, Supabase, PlanetScale':
    /dapi[\da-f]{32}|sbp_[\da-f]{40}|sb_secret_[\w-]{20,}|pscale_(?:pw|tkn|oauth)_[\w=.-]{31,}[\w=-]/,
  'Linear, Notion, Postman, Atlassian, Figma, Airtable':
    /lin_api_\w{40}|ntn_\w{40,}|PMAK-[\da-f]{24}-[\da-f]{34}|ATATT3[\w=-]{100,}|figd_[\w-]{38,}|pat[A-Za-z\d]{14}\.[\da-f]{64}/,
  'Grafana, Sentry, New Relic, Dynatrace, Sourcegraph':
    /gl(?:sa|c)_[\w+/=]{32,}|sntry[su]_[\w+/=]{40,}|NR(?:AK|II)-[\w-]{27,}|dt0c01\.\w{24}\.\w{64}|sgp_\w{40,}/,
  '1Password, age':
    /ops_eyJ[\w+/-]{100,}=*|A3-[A-Z\d]{6}-[A-Z\d]{6}-?[A-Z\d]{5}(?:-[A-Z\d]{5}){3}\b|AGE-SECRET-KEY-1[A-Z\d]{58}/,
}
