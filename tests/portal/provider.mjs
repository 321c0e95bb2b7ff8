// A real OpenID provider on loopback. It prints its address, and ends when its input closes.
//
// It signs in whomever `login_hint` describes: a JSON object of claims. Those under `spoil` replace
// the ID token's own, which is then signed again with the provider's key.
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const key = newKey();
const accounts = new Map();
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "tenure",
      client_secret: "client-secret",
      application_type: "native", // Such a client may come back on any loopback port.
      redirect_uris: ["http://127.0.0.1/sign-in/openid/callback"],
    },
  ],
  claims: { email: ["email", "email_verified"], profile: ["preferred_username"] },
  cookies: { keys: ["for tests"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => accounts.get(sub) }),
  jwks: { keys: [key.export({ format: "jwk" })] },
  pkce: { required: () => true },
});

provider.use(async (context, next) => {
  if (context.path.startsWith("/interaction/")) {
    const { params } = await provider.interactionDetails(context.req, context.res);
    const claims = JSON.parse(params.login_hint);
    accounts.set(claims.sub, claims);
    const grant = new provider.Grant({ accountId: claims.sub, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    const result = { login: { accountId: claims.sub }, consent: { grantId: await grant.save() } };
    return context.redirect(await provider.interactionResult(context.req, context.res, result));
  }
  await next();
  if (context.path === "/token" && context.body.id_token) {
    const [header, payload] = context.body.id_token.split(".");
    const claims = JSON.parse(Buffer.from(payload, "base64url"));
    const { spoil } = accounts.get(claims.sub);
    if (spoil) {
      const changed = Buffer.from(JSON.stringify({ ...claims, ...spoil })).toString("base64url");
      const signed = `${header}.${changed}`;
      const signature = sign("sha256", Buffer.from(signed), spoil.other_key ? newKey() : key);
      context.body.id_token = `${signed}.${signature.toString("base64url")}`;
    }
  }
});

server.on("request", provider.callback());
console.log(`issuer ${issuer}`);
process.stdin.resume().on("end", () => process.exit());
