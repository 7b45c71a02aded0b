encryptionsalt: v1:3zDQCnKbqQ4=:v1:cgJMuaMS1rRrQjA5:1GWr1uA+sA8ayCWl1VsW58CmB8Jp2g==
config:
  secret:token:
    secure: v1:zXLyu3E/vvs2s3T9:o82Kc8aGyEI18q4paNaR7ribShi99s0VCxKq4JhO3+6a1CA=
