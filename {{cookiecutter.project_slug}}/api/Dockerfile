FROM python:3.12-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY weather_api weather_api
USER nobody
# uvicorn reads its address from these.
ENV UVICORN_HOST=0.0.0.0 UVICORN_PORT=8000
EXPOSE 8000
CMD ["python", "-m", "uvicorn", "weather_api.app:app", "--no-access-log"]
