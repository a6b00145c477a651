; A parameter is returned.
method c2 (Ljava/lang/Object;)Ljava/lang/Object;
    mov rbp, rsi
    call ()V {rbp=Oop}
    mov rax, rbp
    return

method c2 (Ljava/lang/Object;)Ljava/lang/Object;
    mov rbp, rsi
    call ()V {}  ; error: missing-oop rbp
    mov rax, rbp
    return

; A stale copy that nothing uses needs no entry.
method c2 (Ljava/lang/Object;)V
    mov rbp, rsi
    call ()V {}  ; unproved: stale-value
    mov [rsp], rbp
    return

; A call's result is passed on.
method c2 ()V
    call ()Ljava/lang/Object; {}
    mov [rsp], rax
    call ()V {[0]=Oop}
    mov rsi, [rsp]
    call (Ljava/lang/Object;)V {}
    return

method c2 ()V
    call ()Ljava/lang/Object; {}
    mov [rsp], rax
    call ()V {}  ; error: missing-oop [0]
    mov rsi, [rsp]
    call (Ljava/lang/Object;)V {}
    return

; A narrow field is dereferenced.
method c2 (Ljava/lang/Object;)I
    mov ebp, [rsi+0xc]
    call ()V {rbp=NarrowOop}  ; unproved: field-layout
    mov eax, [r12+rbp*8+0xc]
    return

method c2 (Ljava/lang/Object;)I
    mov ebp, [rsi+0xc]
    call ()V {}  ; error: missing-oop rbp
    mov eax, [r12+rbp*8+0xc]
    return

; A poll preserves every register, and an inner loop compares the reference.
method c2 (Ljava/lang/Object;Ljava/lang/Object;)V
loop:
    poll {rsi=Oop rdx=Oop}
    cmp rsi, rdx
    jne loop
    return

method c2 (Ljava/lang/Object;Ljava/lang/Object;)V
loop:
    poll {rsi=Oop}  ; error: missing-oop rdx
    cmp rsi, rdx
    jne loop
    return

; A new object is stored.
method c2 (Ljava/lang/Object;)V
    mov rbp, rsi
    mov esi, 0x1000
    call "new_instance_blob (C2 runtime)" {rbp=Oop}
    mov [rsp], rax
    call ()V {rbp=Oop [0]=Oop}
    mov rax, [rsp]
    shr rax, 3
    mov [rbp+0xc], eax
    return

method c2 (Ljava/lang/Object;)V
    mov rbp, rsi
    mov esi, 0x1000
    call "new_instance_blob (C2 runtime)" {rbp=Oop}
    mov [rsp], rax
    call ()V {rbp=Oop}  ; error: missing-oop [0]
    mov rax, [rsp]
    shr rax, 3
    mov [rbp+0xc], eax
    return

; Only an exception handler uses the parameter.
method c2 (Ljava/lang/Object;)Ljava/lang/Object;
    mov rbp, rsi
    call ()V {rbp=Oop} throws:handler
    xor eax, eax
    return
handler:
    mov rax, rbp
    return

method c2 (Ljava/lang/Object;)Ljava/lang/Object;
    mov rbp, rsi
    call ()V {} throws:handler  ; error: missing-oop rbp
    xor eax, eax
    return
handler:
    mov rax, rbp
    return

; The same with no handler table: no other call can lead to the handler.
method c2 (Ljava/lang/Object;)I text
    mov rbp, rsi
    call ()V {rbp=Oop}
    xor eax, eax
    return
handler:
    poll {rbp=Oop}  ; unproved: exception-edges
    mov rsi, rbp
    call (Ljava/lang/Object;)I {}  ; unproved: scope-values
    return

method c2 (Ljava/lang/Object;)I text
    mov rbp, rsi
    call ()V {}  ; error: missing-oop rbp
    xor eax, eax
    return
handler:
    poll {rbp=Oop}  ; unproved: exception-edges
    mov rsi, rbp
    call (Ljava/lang/Object;)I {}  ; unproved: scope-values
    return

; With no scope values, a reference that is spilled just before a trap is for deoptimization.
method c2 (Ljava/lang/Object;)V text
    mov rbp, rsi
    mov esi, 0xfffffff6
    call "UncommonTrapBlob" {rbp=Oop}

method c2 (Ljava/lang/Object;)V text
    mov rbp, rsi
    mov esi, 0xfffffff6
    call "UncommonTrapBlob" {}  ; error: missing-oop rbp

; A vector register holds the reference.
method c2 (Ljava/lang/Object;)Ljava/lang/Object;
    movq xmm0, rsi
    poll {xmm0=Oop}
    movq rax, xmm0
    return

method c2 (Ljava/lang/Object;)Ljava/lang/Object;
    movq xmm0, rsi
    poll {}  ; error: missing-oop xmm0
    movq rax, xmm0
    return
