apiVersion: v2
name: serving
version: 1.0.0
