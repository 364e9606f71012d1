const { defineConfig } = require("@medusajs/framework/utils");

module.exports = defineConfig({
  projectConfig: {
    databaseUrl: process.env.DATABASE_URL,
    http: { jwtSecret: "not a secret", cookieSecret: "not a secret" },
  },
  admin: { disable: true },
});
